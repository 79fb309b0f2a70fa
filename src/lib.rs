mod chain; mod channel; mod dataset; mod error; mod model; mod pool; mod redact; mod runtime; mod watch; mod settle; mod store;
