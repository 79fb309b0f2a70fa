//! Credits deposits from the built-in chain, with the scanner inside the program: `cargo run --example credit`.

use std::collections::BTreeSet;

use chaintap::{Cursor, DemoChain, Scan, Settings, Store};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Credits the first 20 deposits. A service would go on for ever.
async fn credit(store: &Store) -> Result<()> {
    let mut credits = BTreeSet::new();
    // A real ledger starts at the cursor that it has saved with its last credit: `Cursor::after(&event)`.
    let mut events = store.follow(Cursor::START);
    while credits.len() < 20 {
        let event = events.next().await.ok_or("the events have ended")??;
        let customer = event.label.as_deref().unwrap_or(&event.address);
        if event.should_credit() {
            println!("block {}: credited {} {} to {customer}", event.block_number, event.amount, event.asset);
            credits.insert(event.transfer_id);
        } else if event.undoes_credit() && credits.remove(&event.transfer_id) {
            println!("block {} was rewound: debited {} from {customer}", event.block_number, event.amount);
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let chain = DemoChain::start(300).await?;
    let folder = std::env::temp_dir().join(format!("chaintap-example-{}", std::process::id()));
    std::fs::create_dir(&folder)?;
    let settings = format!("store = {:?}\n[[chain]]\nrpc = {:?}\nfrom = 1", folder.join("scan.db"), chain.url());
    let scan = Scan::new(&Settings::from_toml(&settings)?)?;
    let store = scan.store().await?;
    store.watch_list().add(chain.addresses()).await?;

    // The scan runs until the ledger stops.
    let mut credited = Ok(());
    scan.run(async { credited = credit(&store).await }).await?;
    std::fs::remove_dir_all(folder)?;
    credited
}
