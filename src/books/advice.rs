//! Why a transfer has made an event or has not, and what mends that. It is pure.

use super::explanation::Outcome;
use crate::mention::{Command, Setting};
use crate::model::{Address, Direction, Event, Height, NATIVE, Role, Stage, Transfer};
use crate::settle::{Watcher, Watchers};
use crate::status::{ChainStatus, Range};
use crate::store::{Listed, PrunedEvent};
use crate::watch::{Assets, Listing, WatchVersion};

/// All that the store knows of one block.
pub struct Situation<'a> {
    pub height: Height,
    pub status: &'a ChainStatus,
    pub watchers: &'a Watchers,
    pub assets: &'a Assets,
    pub listed: &'a [Listed],
    /// Those of the transaction.
    pub pruned: &'a [PrunedEvent],
    pub reads_traces: bool,
    /// Transfers are numbered otherwise with traces than without, so a store cannot take them up later.
    pub ids_depend_on_traces: bool,
    /// That of the watch list with which the block was last read, if that is known.
    pub version: Option<WatchVersion>,
}

impl Situation<'_> {
    /// `None` unless it is watched now.
    fn watcher(&self, address: &Address) -> Option<&Watcher> {
        self.watchers.get(&address.key).filter(|watcher| !watcher.removed)
    }

    /// Whether there is such an end, and it is watched now.
    pub fn is_watched(&self, end: &Option<Address>) -> bool {
        end.as_ref().is_some_and(|address| self.watcher(address).is_some())
    }

    /// Whether the block may spend coins of ours that nothing shows to be so.
    fn is_blind(&self) -> bool {
        Some(self.height) <= self.status.blind_through
    }

    /// Whether a watched address has paid it, or is among those that have.
    pub fn is_from_us(&self, transfer: &Transfer) -> bool {
        self.is_watched(&transfer.from) || !(transfer.funded_by.is_empty() || self.is_blind())
    }

    /// The end that matters: a deposit is what people wait for.
    pub fn watched_end<'t>(&self, transfer: &'t Transfer) -> Option<(&'t Address, Direction)> {
        let ends = [(&transfer.to, Direction::Deposit), (&transfer.from, Direction::Withdrawal)];
        let ends = ends.into_iter().filter(|(_, direction)| !transfer.failed || *direction == Direction::Withdrawal);
        ends.filter_map(|(end, direction)| Some((end.as_ref()?, direction)))
            .find(|(end, _)| self.watcher(end).is_some())
    }

    /// `standing` has the latest event of each of its ends, unless that is a reversal.
    pub fn judge(&self, transfer: &Transfer, standing: &[&Event]) -> (Outcome, String) {
        let end = self.watched_end(transfer);
        let event = standing.iter().find(|event| end.is_none_or(|(_, direction)| event.r#type.direction == direction));
        match (end, event, self.pruned_event(transfer, end)) {
            _ if transfer.failed => {
                let reported = event.map_or(String::new(), |event| format!("; event {} has reported that", event.seq));
                (Outcome::Failed, format!("the transaction has failed, so nothing moved but its fee{reported}"))
            }
            (_, Some(event), _) => (Outcome::Reported, self.on_event(event, transfer)),
            (_, None, Some(PrunedEvent { seq, direction, state, .. })) => {
                let reported = format!("event {seq} has reported it as {direction}.{}", state.stage());
                (Outcome::Reported, format!("{reported}; that event has since been pruned"))
            }
            (None, None, None) => (Outcome::NotWatched, self.on_stranger(transfer)),
            (Some((address, direction)), None, None) => self.on_silence(transfer, address, direction),
        }
    }

    fn pruned_event(&self, transfer: &Transfer, end: Option<(&Address, Direction)>) -> Option<&PrunedEvent> {
        let id = transfer.id(&self.status.chain);
        let mut of_transfer = self.pruned.iter().filter(|pruned| pruned.transfer_id == id);
        of_transfer.find(|pruned| end.is_none_or(|(_, direction)| pruned.direction == direction))
    }

    fn rescan(&self) -> Command {
        Command::Rescan { chain: self.status.chain.clone(), heights: self.height..=self.height }
    }

    fn on_event(&self, event: &Event, transfer: &Transfer) -> String {
        let reported = format!("event {} has reported it as {}", event.seq, String::from(event.r#type));
        let wait = match (event.r#type.stage, transfer.locked_until, self.why_not_held()) {
            (Stage::Seen, Some(height), _) => format!("it is confirmed once it can be spent, at block {height}"),
            (Stage::Seen, None, Some(cause)) => format!("it is confirmed once its block is final and held; {cause}"),
            _ => String::new(),
        };
        let credit = match (event.r#type.direction, event.creditable) {
            (Direction::Withdrawal, _) => String::new(),
            (Direction::Deposit, true) if event.r#type.stage == Stage::Seen => "do not credit it yet".to_owned(),
            (Direction::Deposit, true) => "it is creditable".to_owned(),
            (Direction::Deposit, false) => {
                format!("it is not creditable, {}", self.why_not_creditable(event, transfer))
            }
        };
        [reported, credit, wait].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
    }

    fn why_not_creditable(&self, event: &Event, transfer: &Transfer) -> String {
        let is_own = |address| self.watcher(address).is_some_and(|watcher| watcher.role != Role::Payout);
        if event.role != Role::Deposit {
            format!("since the address's role was {}", event.role.name())
        } else if event.own_funds && self.is_blind() {
            "since it may be our own change, which seeding could not tell; look at it by hand".to_owned()
        } else if transfer.is_conversion
            || !transfer.funded_by.is_empty()
            || transfer.parties().filter(|party| Some(*party) != transfer.to.as_ref()).any(is_own)
        {
            "since an address of ours has sent or signed it".to_owned()
        } else if transfer.asset != NATIVE && !event.own_funds {
            "most likely since the token was not listed then; no rescan changes an event, so book it by hand".to_owned()
        } else {
            "since it was our own money by the roles of the time".to_owned()
        }
    }

    fn watch(&self, address: &Address) -> Command {
        Command::Watch { chain: self.status.chain.clone(), address: address.text.clone(), since: self.height }
    }

    fn on_stranger(&self, transfer: &Transfer) -> String {
        let Some(address) = transfer.to.as_ref().or(transfer.from.as_ref()) else {
            return "it pays no address".to_owned();
        };
        let state = if self.watchers.contains_key(&address.key) { "is no longer watched" } else { "is not watched" };
        // With the default role, a wallet's own change would become creditable.
        format!(
            "{} {state}; if it is a customer's deposit address, run {}, and if it is another of yours, give it the \
             role treasury there",
            address.text,
            self.watch(address)
        )
    }

    /// Why a watched address has no event of it.
    fn on_silence(&self, transfer: &Transfer, address: &Address, direction: Direction) -> (Outcome, String) {
        let unheld = || self.why_not_held().map(|advice| (Outcome::NotScanned, advice));
        self.by_settings(transfer, direction).or_else(unheld).unwrap_or_else(|| self.by_past(transfer, address))
    }

    /// `Some` if it would make no event even now.
    fn by_settings(&self, transfer: &Transfer, direction: Direction) -> Option<(Outcome, String)> {
        let (rescan, asset) = (self.rescan(), &transfer.asset);
        let after_the_edit = format!("in the assets file, send the scan SIGHUP, and run {rescan}");
        Some(match self.assets.listing(transfer) {
            _ if transfer.amount.is_zero() => {
                (Outcome::Zero, "an amount of zero makes no event, and anyone can send one in any name".to_owned())
            }
            Listing::Excluded => {
                let advice =
                    format!("the token {asset} is not listed; if it is the real one, list it {after_the_edit}");
                (Outcome::UnlistedAsset, advice)
            }
            Listing::BelowMinimum if direction == Direction::Deposit => {
                let minimum = self.assets.iter().find(|(name, _)| *name == asset)?.1.minimum;
                let advice = format!("it is below the minimum of {minimum}; to report it, lower that {after_the_edit}");
                (Outcome::BelowMinimum, advice)
            }
            _ if transfer.is_traced && !self.reads_traces => {
                let cure = match self.ids_depend_on_traces {
                    false => format!("restart the scan with {}, then run {rescan}", Setting::Traces),
                    true => "book it by hand; only a new store can read traces".to_owned(),
                };
                (Outcome::NeedsTraces, format!("a contract has sent it, which only a trace shows; {cure}"))
            }
            _ => return None,
        })
    }

    /// It would make an event now, so its block was read under other settings.
    fn by_past(&self, transfer: &Transfer, address: &Address) -> (Outcome, String) {
        let is_newer = |since: WatchVersion| self.version.is_some_and(|version| since > version);
        let (outcome, cause) = if self.watcher(address).is_some_and(|watcher| is_newer(watcher.since)) {
            (Outcome::WatchedLater, "the address was added after the block was read")
        } else if self
            .listed
            .iter()
            .any(|listed| listed.name == transfer.asset && listed.name != NATIVE && is_newer(listed.since))
        {
            (Outcome::UnlistedAsset, "the token was listed after the block was read")
        } else if transfer.is_traced {
            (Outcome::NeedsTraces, "the block was most likely read before the scan read traces")
        } else {
            (
                Outcome::WatchedLater,
                "when the block was read, the address was not watched or the assets file was another",
            )
        };
        (outcome, format!("{cause}; run {}", self.rescan()))
    }

    /// `None` if the block is held.
    pub fn why_not_held(&self) -> Option<String> {
        let (status, height, rescan) = (self.status, self.height, self.rescan());
        let holds = |[first, last]: &Range| (*first..=*last).contains(&height);
        if status.covered.iter().any(holds) {
            return None;
        } else if status.skipped.iter().any(holds) {
            return Some(format!("block {height} was skipped; run {rescan}"));
        } else if height < status.first_block {
            return Some(format!(
                "block {height} lies below the scan's first block, {}; run {rescan}",
                status.first_block
            ));
        }
        let failure = status.failed.iter().find(|failed| holds(&[failed.block, failed.last_block]));
        let state = match failure {
            Some(failed) => format!("block {height} has failed, and is retried: {}", failed.error),
            None if Some(height) > status.finalized => format!("the scan has not seen block {height} become final yet"),
            None => format!("the scan has not come to block {height} yet"),
        };
        Some(status.details.first().map_or(state.clone(), |problem| format!("{state}; {problem}")))
    }
}
