//! `chaintap explain`.

use anyhow::{Result, anyhow, bail};

use super::args::ExplainArgs;
use super::nodes::opened;
use super::say;
use crate::books::{self, Explanation, Finding, Status};
use crate::chain::pasted_tx_hash;
use crate::config::advice;
use crate::dataset::time_text;
use crate::error::bad_input;
use crate::model::NATIVE;
use crate::store::Denominations;

/// It fails if the transaction was not found and some chain could not be asked.
pub async fn explain(ExplainArgs { tx, block, chain, json, nodes }: ExplainArgs) -> Result<()> {
    let hash = &pasted_tx_hash(&tx).map_err(|cause| bad_input!("{cause}"))?;
    let mut opened = opened(nodes, chain.as_deref()).await?;
    let explanation = books::explain(&opened.books, hash, block).await?;
    if let Some(cause) = explanation.unanswered() {
        bail!(cause);
    }
    match json {
        true => say!("{}", serde_json::to_string(&explanation)?)?,
        false => print(&explanation, &opened.store.denominations().await?)?,
    }
    let end = if explanation.status == Status::Unknown { opened.failures.pop() } else { None };
    opened.failures.iter().for_each(|failure| tracing::warn!("a chain was not asked: {}", advice::explain(failure)));
    end.map_or(Ok(()), |failure| Err(anyhow!("a chain was not asked: {failure:#}")))
}

fn print(Explanation { chains, transfers, .. }: &Explanation, denominations: &Denominations) -> Result<()> {
    for Finding { chain, status, block_number, timestamp, tx_fee, nonce, is_payout, paid, advice, .. } in chains {
        let worded = |amount: &str, asset: &str| {
            let denomination = denominations.get(&(chain.clone(), asset.to_owned()));
            let in_units = denomination
                .and_then(|known| Some(format!("{} {}", known.whole_units(amount)?, known.symbol.as_ref()?)));
            in_units.unwrap_or_else(|| format!("{amount} of {asset}"))
        };
        let place = block_number
            .zip(*timestamp)
            .map(|(block, time)| format!(" in block {block}, at {}", time_text(time.saturating_mul(1000))));
        say!("{chain}: {status}{}", place.unwrap_or_default())?;
        advice.iter().try_for_each(|advice| say!("  {advice}"))?;
        if *is_payout {
            let fee =
                tx_fee.as_ref().map_or("an unknown fee".to_owned(), |fee| format!("a fee of {}", worded(fee, NATIVE)));
            say!("  it is ours, with {fee}{}", nonce.map_or(String::new(), |nonce| format!(" and the nonce {nonce}")))?;
            paid.iter()
                .try_for_each(|paid| say!("  it has paid {} to {}", worded(&paid.amount, &paid.asset), paid.to))?;
        }
        for transfer in transfers.iter().filter(|transfer| transfer.chain == *chain) {
            let ends = [("from", &transfer.from), ("to", &transfer.to)];
            let ends: String =
                ends.iter().filter_map(|(word, end)| Some(format!(" {word} {}", end.as_ref()?))).collect();
            say!(
                "  {}: {}{ends}\n    {}",
                transfer.outcome,
                worded(&transfer.amount, &transfer.asset),
                transfer.advice
            )?;
        }
    }
    Ok(())
}
