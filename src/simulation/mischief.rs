//! The things that go wrong in a world.

use std::time::Duration;

use super::networks::FINALITY;
use super::receiver::Mood;
use super::world::{LATENCY, World};
use crate::demo::Faults;

impl World {
    /// One endpoint is dishonest throughout, which only a quorum can show.
    pub fn corrupt_an_endpoint(&mut self) {
        let view = &mut self.endpoints[self.rng.usize(..self.endpoints.len())].faults().lock().view;
        *if self.rng.bool() { &mut view.is_forged } else { &mut view.inflates_traces } = true;
    }

    /// Spoils the catch-up, in which most blocks are read, and which is over too soon for other faults to hit it.
    pub fn start_badly(&mut self) {
        for endpoint in &self.endpoints {
            let mut faults = endpoint.faults().lock();
            faults.latency = Duration::from_millis(self.rng.u64(20..200));
            faults.lies = self.rng.f64() * 0.2;
            faults.nulls = self.rng.f64() * 0.1;
        }
        for process in self.processes.iter().flatten() {
            process.faults.lock().lost_share = Some((self.rng.fork(), self.rng.f64() * 0.3));
        }
        if self.rng.bool() {
            self.poison_some();
        }
    }

    /// Does one thing, at random. Every worker must be running.
    pub fn misbehave(&mut self) {
        match self.rng.u8(..22) {
            0..5 => self.network.mine(self.rng.u64(1..4)),
            5..9 => self.network.reorg(self.rng.u64(1..=FINALITY)),
            9..12 => self.spoil_an_endpoint(),
            12 => self.poison_some(),
            13 => *self.receivers[0].mood.lock() = Mood::Refuses(self.rng.f64()),
            _ => self.harm_a_process(),
        }
    }

    fn poison_some(&mut self) {
        let heights: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.rng.u64(1..self.network.head() + 3)).collect();
        self.network.poison(&heights);
    }

    fn spoil_an_endpoint(&mut self) {
        let rng = &mut self.rng;
        let mut faults = self.endpoints[rng.usize(..self.endpoints.len())].faults().lock();
        let [errors, nulls, lies, hangs] =
            [0.4, 0.2, 0.5, 0.05].map(|most| if rng.bool() { most * rng.f64() } else { 0.0 });
        let latency = Duration::from_millis(rng.u64(1..300));
        *faults = Faults { errors, nulls, lies, hangs, latency, is_down: rng.u8(..5) == 0, ..*faults };
        faults.view.behind = rng.u64(..3) * rng.u64(..3);
    }

    fn harm_a_process(&mut self) {
        let rng = &mut self.rng;
        let slot = rng.usize(..self.processes.len());
        let process = self.processes[slot].as_ref().expect("it was revived");
        match rng.u8(..8) {
            0 => self.processes[slot] = None,
            1 => process.stop.cancel(),
            2 | 3 => process.faults.lock().crash_in = Some(rng.u32(1..120)),
            4 => process.faults.lock().refusals = rng.u32(1..10),
            5 => process.faults.lock().lost_replies = rng.u32(1..20),
            _ => process.runtime.freeze(Duration::from_millis(rng.u64(500..6000))),
        }
    }

    /// Ends the faults, but for an endpoint that is dishonest throughout.
    pub fn calm_down(&mut self) {
        for endpoint in &self.endpoints {
            let mut faults = endpoint.faults().lock();
            *faults = Faults { latency: LATENCY, view: faults.view, ..Faults::default() };
            faults.view.behind = 0;
        }
        self.processes.iter().flatten().for_each(|process| process.faults.lock().lost_share = None);
        self.network.poison(&[]);
        self.receivers.iter().for_each(|receiver| *receiver.mood.lock() = Mood::Refuses(0.0));
    }
}
