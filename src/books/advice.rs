//! Why a transfer has made an event or has not, and what mends that. It is pure.

use super::explanation::Outcome;
use crate::mention::{Command, Setting};
use crate::model::{Address, Direction, Event, Height, NATIVE, Role, Stage, Transfer};
use crate::settle::{Watcher, Watchers};
use crate::status::{ChainStatus, Range};
use crate::store::Listed;
use crate::watch::{Assets, Listing, WatchVersion};

/// All that the store knows of one block.
pub struct Situation<'a> {
    pub height: Height,
    pub status: &'a ChainStatus,
    pub watchers: &'a Watchers,
    pub assets: &'a Assets,
    pub listed: &'a [Listed],
    pub reads_traces: bool,
    /// A store that has read no traces can take them up later.
    pub can_add_traces: bool,
    /// That of the watch list with which the block was last read, if that is known.
    pub version: Option<WatchVersion>,
}

impl Situation<'_> {
    /// `None` unless it is watched now.
    pub fn watcher(&self, address: &Address) -> Option<&Watcher> {
        self.watchers.get(&address.key).filter(|watcher| !watcher.removed)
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
        match (end, event) {
            _ if transfer.failed => {
                let reported = event.map_or(String::new(), |event| format!("; event {} has reported that", event.seq));
                (Outcome::Failed, format!("the transaction has failed, so nothing moved but its fee{reported}"))
            }
            (_, Some(event)) => (Outcome::Reported, self.on_event(event, transfer)),
            (None, None) => (Outcome::NotWatched, self.on_stranger(transfer)),
            (Some((address, direction)), None) => self.on_silence(transfer, address, direction),
        }
    }

    fn rescan(&self) -> Command {
        Command::Rescan { chain: self.status.chain.clone(), heights: self.height..=self.height }
    }

    fn on_event(&self, event: &Event, transfer: &Transfer) -> String {
        let wait = match transfer.locked_until {
            _ if event.r#type.stage != Stage::Seen => String::new(),
            Some(height) => format!(", to be confirmed once it can be spent, at block {height}"),
            None => format!(
                ", to be confirmed once its block is final and held ({})",
                self.why_not_held().unwrap_or_default()
            ),
        };
        let credit = match () {
            () if event.r#type.direction == Direction::Withdrawal => String::new(),
            () if event.creditable => "; it is creditable".to_owned(),
            () if event.role != Role::Deposit => {
                format!("; it is not creditable, since the role is {}", event.role.name())
            }
            () if event.own_funds => "; it is not creditable, since it is our own money".to_owned(),
            () if self.was_listed(transfer) => {
                "; it is not creditable, since an address of ours has signed it".to_owned()
            }
            () => "; it is not creditable, since the token was not listed".to_owned(),
        };
        format!("event {} has reported it as {}{wait}{credit}", event.seq, String::from(event.r#type))
    }

    fn on_stranger(&self, transfer: &Transfer) -> String {
        let Some(address) = transfer.to.as_ref().or(transfer.from.as_ref()) else {
            return "it pays no address".to_owned();
        };
        let (chain, text) = (self.status.chain.clone(), address.text.clone());
        let state = if self.watchers.contains_key(&address.key) { "is no longer watched" } else { "is not watched" };
        format!(
            "{text} {state}; if it is yours, run {}",
            Command::Watch { chain, address: text.clone(), since: self.height }
        )
    }

    /// Whether its asset was on the list when the block was read, as far as that is known.
    fn was_listed(&self, transfer: &Transfer) -> bool {
        let listed = self.listed.iter().find(|listed| listed.name == transfer.asset);
        transfer.asset == NATIVE
            || listed.is_some_and(|listed| self.version.is_none_or(|version| listed.since <= version))
    }

    fn on_silence(&self, transfer: &Transfer, address: &Address, direction: Direction) -> (Outcome, String) {
        let (rescan, listing) = (self.rescan(), self.assets.listing(transfer));
        if transfer.amount.is_zero() {
            return (Outcome::Zero, "an amount of zero makes no event, and anyone can send one in any name".to_owned());
        } else if listing == Listing::Excluded {
            let advice = format!(
                "the token {} is not listed; if it is the real one, add it to the assets file, restart the scan, and run {rescan}",
                transfer.asset
            );
            return (Outcome::UnlistedAsset, advice);
        } else if listing == Listing::BelowMinimum && direction == Direction::Deposit {
            let minimum = self.assets.iter().find(|(name, _)| **name == transfer.asset).map(|(_, asset)| asset.minimum);
            let advice = format!(
                "it is below the minimum of {}; to report it, lower that in the assets file, restart the scan, and run {rescan}",
                minimum.unwrap_or_default()
            );
            return (Outcome::BelowMinimum, advice);
        } else if transfer.is_traced && !self.reads_traces {
            let cure = match self.can_add_traces {
                true => format!("restart the scan with {}, then run {rescan}", Setting::Traces),
                false => "book it by hand; only a new store can read traces".to_owned(),
            };
            return (Outcome::NeedsTraces, format!("a contract has sent it, which only a trace shows; {cure}"));
        } else if let Some(advice) = self.why_not_held() {
            return (Outcome::NotScanned, advice);
        }

        let was_watched =
            self.watcher(address).zip(self.version).is_some_and(|(watcher, version)| watcher.since <= version);
        match () {
            () if was_watched && listing != Listing::Unlisted && !self.was_listed(transfer) => {
                (Outcome::UnlistedAsset, format!("the token was not yet listed when the block was read; run {rescan}"))
            }
            () if was_watched && transfer.is_traced => {
                (Outcome::NeedsTraces, format!("the block was read before the scan read traces; run {rescan}"))
            }
            () if was_watched => {
                let cause = "when the block was read, the address was off the list or the minimum was higher";
                (Outcome::WatchedLater, format!("{cause}; run {rescan}"))
            }
            () => {
                let since = Command::Watch {
                    chain: self.status.chain.clone(),
                    address: address.text.clone(),
                    since: self.height,
                };
                let advice = format!(
                    "the address was added after the block was read; run {rescan}, or for all since then {since}"
                );
                (Outcome::WatchedLater, advice)
            }
        }
    }

    /// `None` if the block is held.
    fn why_not_held(&self) -> Option<String> {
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
