//! The status page's shell. It holds no data, and so needs no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("page/page.js")),
];

pub fn is_shell(path: &str) -> bool {
    FILES.iter().any(|(route, ..)| *route == path)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let add = |router: Router<S>, (route, kind, text)| router.route(route, get(([(header::CONTENT_TYPE, kind)], text)));
    FILES.into_iter().fold(Router::new(), add)
}
