//! A verdict as users get it.

use super::causes::{Circumstances, Difference};
use super::verdict::{Reading, Verdict};
use crate::chain::Account;
use crate::status::{Agreement, Comparison};

/// For a difference, with its likely cause.
pub fn line(account: &Account, verdict: &Verdict, circumstances: &Circumstances) -> Comparison {
    let reading = verdict.reading();
    let actual = reading.map(|reading| reading.amount().to_string());
    let at = |block, outcome| Comparison {
        chain: circumstances.chain.to_owned(),
        address: account.address.text.clone(),
        asset: account.asset.clone(),
        block,
        outcome,
        expected: None,
        actual: actual.clone(),
        difference: None,
        verified: reading.is_some_and(|reading| reading.balance.verified),
        opening_block: None,
        first_difference: None,
        cause: None,
        advice: None,
    };
    let even = |reading: &Reading, outcome, opening_block| Comparison {
        expected: actual.clone(),
        difference: Some("0".to_owned()),
        opening_block: Some(opening_block),
        ..at(reading.block, outcome)
    };
    match verdict {
        Verdict::Agrees { reading, opening } => even(reading, Agreement::Agrees, opening.block),
        Verdict::Opened(reading) => even(reading, Agreement::Opened, reading.block),
        Verdict::Differs { reading, opening, expected, first_difference } => {
            let (amount, heights) = (reading.amount() - *expected, opening.block + 1..=reading.block);
            let (cause, advice) =
                circumstances.diagnose(Difference { account, amount, heights, first: *first_difference });
            Comparison {
                expected: Some(expected.to_string()),
                difference: Some(amount.to_string()),
                opening_block: Some(opening.block),
                first_difference: *first_difference,
                cause: Some(cause),
                advice: Some(advice),
                ..at(reading.block, Agreement::Differs)
            }
        }
        Verdict::TooOld { reading, cause } => Comparison {
            cause: Some(format!("the node has no state from before the books ({cause})")),
            advice: Some("the next run counts from this reading; an archive node can check the time before".to_owned()),
            ..at(reading.block, Agreement::Unknown)
        },
        Verdict::Unknown { block, cause, .. } => {
            Comparison { cause: Some(cause.clone()), ..at(*block, Agreement::Unknown) }
        }
    }
}
