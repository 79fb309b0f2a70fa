//! Fetches a block's infos, and gets a second opinion on those that may leave transfers out.

use std::sync::Arc;

use serde_json::json;

use super::Client;
use super::calls::{INFOS, ask};
use crate::chain::list::List;
use crate::chain::tron::block::Block;
use crate::chain::tron::body::Executed;
use crate::chain::tron::{infos, reply};
use crate::pool::{Answer, Fault, FaultKind, Reply, Route};

/// Of two readings, the greater leaves out less.
fn fullness(executed: &Executed) -> (bool, bool) {
    (executed.unlogged_usdt().is_none(), executed.lists_internal())
}

impl Client {
    /// One reading. The answer's endpoint is that of the infos.
    pub(super) async fn with_infos(&self, block: Arc<Block>, route: Route) -> Result<Answer<Executed>, Fault> {
        let (rules, body) = (self.rules.clone(), json!({ "num": block.header.height }));
        let check = move |reply: &Reply| {
            let infos = infos::verified(&reply::parse::<List<_>>(reply)?, &block, &rules)?;
            Ok(Executed { rules: rules.clone(), block: block.clone(), infos })
        };
        let answer = ask(&self.pool, route, INFOS, body, check).await?;
        if self.rules.reads_internal {
            self.audit.note_internal(&answer.value, answer.endpoint, self.pool.label(answer.endpoint));
        }
        Ok(answer)
    }

    /// Infos that are in doubt are used only if no other endpoint has fuller ones.
    pub(super) async fn with_best_infos(&self, block: Arc<Block>, route: Route) -> Result<Executed, Fault> {
        let (height, mut best) = (block.header.height, self.with_infos(block.clone(), route).await?);
        let witnesses =
            if self.is_in_doubt(&best) { self.witnesses_beside(best.endpoint, height, route.urgency) } else { vec![] };
        for witness in witnesses {
            let lacks_usdt = best.value.unlogged_usdt().is_some();
            let may_know_more = lacks_usdt || !self.audit.evidence_on(witness.endpoint).seems_not_to_keep_them();
            if self.is_in_doubt(&best)
                && may_know_more
                && let Some(other) = self.hear(witness, |route| self.with_infos(block.clone(), route)).await?
                && fullness(&other.value) > fullness(&best.value)
            {
                if lacks_usdt {
                    let lie = format!("its infos of block {height} lack the true log of a USDT transfer");
                    self.pool.blame(best.endpoint, FaultKind::False.because(lie));
                }
                best = other;
            }
        }
        self.audit.note(&best.value, best.endpoint, self.pool.label(best.endpoint));
        Ok(best.value)
    }

    fn is_in_doubt(&self, Answer { value: executed, endpoint }: &Answer<Executed>) -> bool {
        let evidence = self.audit.evidence_on(*endpoint);
        let is_known_to_keep = evidence.has_listed_any && !evidence.seems_not_to_keep_them();
        let may_lack_internal = self.rules.reads_internal && !is_known_to_keep && executed.calls().next().is_some();
        may_lack_internal || executed.unlogged_usdt().is_some()
    }
}
