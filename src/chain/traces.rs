//! Traces, which show the transfers that contracts make. Only some families have them, and only some nodes.

use async_trait::async_trait;

use super::Finding;
use crate::mention::Setting;
use crate::pool::EndpointId;

/// A chain whose traces are read.
#[async_trait]
pub trait Tracer: Sync {
    /// Why an endpoint will never give traces. `None` if it may, since one failure must not keep a scan from starting.
    async fn why_not_offered(&self, endpoint: EndpointId) -> Option<String>;

    /// What a user can do whose nodes give none.
    fn way_out(&self) -> String;
}

/// What to say of an endpoint that has traced a block, or has failed to for this cause.
pub fn traces_finding(tracer: Option<&dyn Tracer>, failure: Option<String>) -> Finding {
    let verdict = match (failure, tracer) {
        (None, Some(_)) => Ok("offered and read".to_owned()),
        (None, None) => Ok(format!("offered; {} to see internal transfers", Setting::Traces.give())),
        (Some(cause), Some(tracer)) => Err(format!("not offered ({cause}); {}", tracer.way_out())),
        (Some(cause), None) => Ok(format!("not offered, so internal transfers cannot be seen ({cause})")),
    };
    ("traces", verdict)
}
