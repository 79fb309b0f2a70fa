//! The demo chain in the JSON of an Ethereum node. It is written as text, since a benchmark waits for it.

use std::fmt::Write;

use alloy_primitives::{Address, B64, B256, keccak256};

use super::chain::{Block, GAS_LIMIT};
use super::traffic::{CHAIN_ID, FEE, GAS, GAS_USED, Transaction};

/// A JSON array of what `write` appends for each item.
pub fn array<T>(
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T) -> std::fmt::Result,
) -> String {
    let mut text = String::from("[");
    for item in items {
        write(&mut text, item).expect("a String takes any text");
        text.push(',');
    }
    text.truncate(text.trim_end_matches(',').len());
    text + "]"
}

fn place(block: &Block, index: usize) -> String {
    format!(r#""blockHash":"{}","blockNumber":"{:#x}","transactionIndex":"{index:#x}""#, block.hash, block.number)
}

/// With whole transactions if `is_full`, and else with their hashes.
pub fn block(block: &Block, is_full: bool) -> String {
    let transactions = array(block.transactions.iter().enumerate(), |out, (index, tx)| {
        let Transaction { hash, from, to, nonce, value, input, signature: (v, r, s), .. } = tx;
        if !is_full {
            return write!(out, r#""{hash}""#);
        }
        write!(out, r#"{{{},"hash":"{hash}","type":"0x2","chainId":"{CHAIN_ID:#x}","#, place(block, index))?;
        write!(
            out,
            r#""from":"{from:#x}","to":"{to:#x}","nonce":"{nonce:#x}","value":"{value:#x}","input":"{input}","#
        )?;
        write!(out, r#""gas":"{GAS:#x}","gasPrice":"{FEE:#x}","maxFeePerGas":"{FEE:#x}","accessList":[],"#)?;
        write!(out, r#""maxPriorityFeePerGas":"{FEE:#x}","v":"{v:#x}","yParity":"{v:#x}","r":"{r:#x}","s":"{s:#x}"}}"#)
    });
    let Block { number, hash, parent, state_root, transactions_root, receipts_root, withdrawals_root, bloom, .. } =
        block;
    let (uncles, miner, mix, nonce) = (keccak256([0xc0]), Address::ZERO, B256::ZERO, B64::ZERO);
    let (gas_used, timestamp, (payee, gwei)) = (block.gas_used(), block.timestamp(), block.withdrawal);
    [
        format!(
            r#"{{"number":"{number:#x}","hash":"{hash}","parentHash":"{parent}","sha3Uncles":"{uncles}","uncles":[],"#
        ),
        format!(r#""miner":"{miner}","stateRoot":"{state_root}","transactionsRoot":"{transactions_root}","#),
        format!(r#""receiptsRoot":"{receipts_root}","withdrawalsRoot":"{withdrawals_root}","logsBloom":"{bloom}","#),
        format!(r#""difficulty":"0x0","totalDifficulty":"0x0","gasLimit":"{GAS_LIMIT:#x}","gasUsed":"{gas_used:#x}","#),
        format!(r#""timestamp":"{timestamp:#x}","extraData":"0x","mixHash":"{mix}","nonce":"{nonce}","size":"0x1","#),
        format!(r#""baseFeePerGas":"{FEE:#x}","withdrawals":[{{"index":"{number:#x}","validatorIndex":"0x1","#),
        format!(r#""address":"{payee:#x}","amount":"{gwei:#x}"}}],"transactions":"#),
        transactions,
        "}".to_owned(),
    ]
    .concat()
}

/// Appends the log at `position` of the transaction at `index`.
pub fn write_log(out: &mut String, block: &Block, index: usize, position: usize) -> std::fmt::Result {
    let (tx, place) = (&block.transactions[index], place(block, index));
    let number = position + block.transactions[..index].iter().map(|tx| tx.logs.len()).sum::<usize>();
    let log = &tx.logs[position];
    let topics = array(log.topics(), |out, topic| write!(out, r#""{topic}""#));
    write!(out, r#"{{{place},"transactionHash":"{}","logIndex":"{number:#x}","removed":false,"#, tx.hash)?;
    write!(out, r#""address":"{:#x}","topics":{topics},"data":"{}"}}"#, log.address, log.data.data)
}

/// That of the transaction at `index`.
pub fn receipt(block: &Block, index: usize) -> String {
    let Transaction { hash, from, to, succeeded, logs, .. } = &block.transactions[index];
    let place = format!(r#"{},"transactionHash":"{hash}""#, place(block, index));
    let logs = array(0..logs.len(), |out, position| write_log(out, block, index, position));
    let (status, total, bloom) =
        (u8::from(*succeeded), GAS_USED * (index as u64 + 1), &block.transactions[index].bloom);
    [
        format!(r#"{{{place},"type":"0x2","from":"{from:#x}","to":"{to:#x}","status":"{status:#x}","#),
        format!(r#""contractAddress":null,"gasUsed":"{GAS_USED:#x}","cumulativeGasUsed":"{total:#x}","#),
        format!(r#""effectiveGasPrice":"{FEE:#x}","logsBloom":"{bloom}","logs":{logs}}}"#),
    ]
    .concat()
}

/// As `eth_getBlockReceipts` gives them.
pub fn receipts(block: &Block) -> String {
    array(0..block.transactions.len(), |out, index| out.write_str(&receipt(block, index)))
}

/// As geth's `callTracer` gives them.
pub fn traces(block: &Block) -> String {
    let frame = |from: Address, to: Address, value, has_failed| {
        let error = if has_failed { r#","error":"execution reverted""# } else { "" };
        format!(r#""type":"CALL","from":"{from:#x}","to":"{to:#x}","value":"{value:#x}"{error}"#)
    };
    array(&block.transactions, |out, tx| {
        let calls =
            array(&tx.calls, |out, call| write!(out, "{{{}}}", frame(tx.to, call.to, call.value, call.reverted)));
        let root = frame(tx.from, tx.to, tx.value, !tx.succeeded);
        write!(out, r#"{{"txHash":"{}","result":{{{root},"calls":{calls}}}}}"#, tx.hash)
    })
}
