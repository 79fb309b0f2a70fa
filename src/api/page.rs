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

/// The files of the folder `page`, each under its own name.
macro_rules! files {
    ($($content_type:literal: [$($name:literal),*])*) => {
        &[
            File { path: "/", content_type: "text/html; charset=utf-8", text: include_str!("page/index.html") },
            $($(File {
                path: concat!("/page/", $name),
                content_type: concat!($content_type, "; charset=utf-8"),
                text: include_str!(concat!("page/", $name)),
            },)*)*
        ]
    };
}

const FILES: &[File] = files!(
    "text/css": ["style.css"]
    "text/javascript": [
        "amounts.js", "api.js", "chains.js", "dom.js", "events.js", "explanation.js", "format.js", "login.js",
        "main.js", "money.js", "query.js", "relays.js", "search.js", "verdict.js", "widgets.js"
    ]
);

/// True only for the exact paths that [`routes`] serves.
pub fn is_shell(path: &str) -> bool {
    FILES.iter().any(|file| file.path == path)
}

/// They never touch the state, so the page loads while the store is down.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for &File { path, content_type, text } in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, content_type)], text)));
    }
    router
}
