//! The status page's shell. It holds no data, and so needs no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// One file of the shell, built into the binary.
struct File {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

const FILES: [File; 3] = [
    File { path: "/", content_type: "text/html; charset=utf-8", text: include_str!("page/index.html") },
    File { path: "/page.css", content_type: "text/css; charset=utf-8", text: include_str!("page/page.css") },
    File { path: "/page.js", content_type: "text/javascript; charset=utf-8", text: include_str!("page/page.js") },
];

/// True only for the exact paths that [`routes`] serves.
pub fn is_shell(path: &str) -> bool {
    FILES.iter().any(|file| file.path == path)
}

/// They never touch the state, so the page loads while the store is down.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for File { path, content_type, text } in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, content_type)], text)));
    }
    router
}
