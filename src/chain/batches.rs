//! Many JSON-RPC calls of one method, of which each has an outcome of its own.

use std::ops::Range;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;
use serde_json::value::RawValue;

use super::jsonrpc::{self, request};
use super::{Answers, malformed};
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Reply, Route};

const BATCHES_AT_ONCE: usize = 16;

/// Reads the result of the call at an index, or classes its error anew.
pub trait Read<T>: Fn(usize, Result<&RawValue, Fault>) -> Result<T, Fault> + Send + Sync + 'static {}
impl<T, F: Fn(usize, Result<&RawValue, Fault>) -> Result<T, Fault> + Send + Sync + 'static> Read<T> for F {}

/// It is the node's answer, which asking again would not change, and which is not held against it.
fn is_an_answer(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Absent | FaultKind::Unprovable) && fault.message != jsonrpc::ANSWERED_NULL
}

/// Calls of one method to one endpoint.
pub struct Calls<'a> {
    pub pool: &'a Pool,
    pub endpoint: EndpointId,
    pub route: Route,
    pub method: &'static str,
    pub params: Vec<Value>,
}

impl Calls<'_> {
    /// The first call goes alone. If the endpoint cannot make that, it is spared the rest.
    pub async fn make<T: Send + 'static>(self, read: impl Read<T>) -> Answers<T> {
        let (read, count) = (Arc::new(read), self.params.len());
        if count == 0 {
            return Vec::new();
        }
        let first = match self.single(0, &read).await {
            Err(fault) if fault.kind != FaultKind::Unprovable => {
                return self.params.iter().map(|_| Err(fault.clone())).collect();
            }
            first => first,
        };
        // Each batch is cut when its turn comes, by what the endpoint has taken until then.
        let mut next = 1;
        let batches = std::iter::from_fn(|| {
            let batch = next..count.min(next + self.pool.batch_size(self.endpoint) as usize);
            next = batch.end;
            (!batch.is_empty()).then(|| self.batch(batch, &read))
        });
        let rest: Answers<T> = stream::iter(batches).buffered(BATCHES_AT_ONCE).concat().await;
        std::iter::once(first).chain(rest).collect()
    }

    async fn single<T: Send + 'static>(&self, index: usize, read: &Arc<impl Read<T>>) -> Result<T, Fault> {
        let read = read.clone();
        let check = move |reply: &Reply| {
            let result = jsonrpc::optional_result(reply).transpose().unwrap_or_else(|| Err(malformed("it is null")));
            match read(index, result) {
                Err(fault) if !is_an_answer(&fault) => Err(fault),
                outcome => Ok(outcome),
            }
        };
        let answer = self.pool.call(self.route, request(self.method, self.params[index].clone()), check).await?;
        answer.value.map_err(|fault| self.pool.attribute(self.endpoint, fault))
    }

    /// What the batch leaves open is asked for singly.
    async fn batch<T: Send + 'static>(&self, indices: Range<usize>, read: &Arc<impl Read<T>>) -> Answers<T> {
        let check = {
            let (indices, read) = (indices.clone(), read.clone());
            move |reply: &Reply| {
                let outcomes = indices.clone().zip(jsonrpc::batch_outcomes(reply, indices.len())?);
                let read = |(index, outcome): (usize, Option<_>)| Some(read(index, outcome?));
                let outcomes: Vec<_> = outcomes.map(read).collect();
                // A batch that is refused as a whole must make the next one smaller.
                let is_refusal = |outcome: &Result<T, Fault>| outcome.as_ref().is_err_and(|fault| !is_an_answer(fault));
                match outcomes.iter().flatten().next() {
                    Some(Err(fault)) if outcomes.iter().flatten().all(is_refusal) => Err(fault.clone()),
                    _ => Ok(outcomes),
                }
            }
        };
        let batch = jsonrpc::batch(self.method, self.params[indices.clone()].iter().cloned());
        let mut outcomes = match self.pool.call(self.route, batch, check).await {
            Ok(answer) => answer.value,
            Err(_) => Vec::new(),
        };
        outcomes.resize_with(indices.len(), || None);
        let settle = |(index, outcome)| async move {
            match outcome {
                Some(Ok(value)) => Ok(value),
                Some(Err(fault)) if is_an_answer(&fault) => Err(self.pool.attribute(self.endpoint, fault)),
                _ => self.single(index, read).await,
            }
        };
        join_all(indices.zip(outcomes).map(settle)).await
    }
}
