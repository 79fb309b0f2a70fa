mod chain; mod channel; mod dataset; mod error; mod model; mod pool; mod redact; mod runtime; mod watch; mod settle; mod store; mod signal; mod terminal; mod scanner; mod job; mod relay; mod files;
