use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::*;

const MS: Duration = Duration::from_millis(1);

fn request() -> Request {
    Request {
        name: "m",
        method: "m",
        path: "",
        body: "{}".into(),
        calls: 1,
        timeout_factor: 1,
        opens_as_error: |body| body.starts_with(b"error"),
    }
}

/// Given the number of the call and how many are running, it says how long to take and what to answer.
type Script = Box<dyn Fn(usize, usize) -> (Duration, Reply) + Send + Sync>;

struct Scripted {
    script: Script,
    sent: AtomicUsize,
    running: Arc<()>,
}

impl Scripted {
    fn new(script: impl Fn(usize, usize) -> (Duration, Reply) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { script: Box::new(script), sent: AtomicUsize::new(0), running: Arc::default() })
    }

    fn counts(&self) -> (usize, usize) {
        (self.sent.load(SeqCst), Arc::strong_count(&self.running) - 1)
    }
}

#[async_trait]
impl Transport for Scripted {
    async fn send(&self, _request: &Request) -> Result<Reply, Fault> {
        let _running = self.running.clone();
        let (time, reply) = (self.script)(self.sent.fetch_add(1, SeqCst), self.counts().1);
        if !time.is_zero() {
            sleep(time).await;
        }
        Ok(reply)
    }
}

fn pool(transports: &[&Arc<Scripted>], caps: Caps) -> Arc<Pool> {
    let node = |transport: &&Arc<Scripted>| Node {
        label: "n".to_owned(),
        secrets: Secrets::default(),
        caps,
        transport: (*transport).clone(),
    };
    let pool = Pool::new(transports.iter().map(node).collect(), Duration::from_secs(20), Runtime::simulated(1));
    (0..pool.len()).for_each(|endpoint| {
        pool.report(endpoint, Some(ChainHead { head: 100, finalized: Some(90), ..ChainHead::default() }))
    });
    pool
}

async fn call_as(pool: &Pool, needs: Needs, urgency: Urgency) -> Result<EndpointId, Fault> {
    let check = |reply: &Reply| match (reply.status, &reply.body[..]) {
        (429, _) => Err(FaultKind::Throttled.because("slow down")),
        (403, _) => Err(FaultKind::Refused.because("not on your plan")),
        (404, _) => Err(FaultKind::Unsupported.because("no such call")),
        (_, b"true") => Ok(()),
        _ => Err(FaultKind::False.because("a lie")),
    };
    pool.call(Route::new(needs, urgency), request(), check).await.map(|answer| answer.endpoint)
}

async fn call(pool: &Pool) -> Result<EndpointId, Fault> {
    call_as(pool, Needs::Final(1), Urgency::Backlog).await
}

fn one_at_a_time() -> Caps {
    Caps { concurrency: 1.try_into().ok(), rate: None }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_cancels_it_queued_or_running() {
    let node = Scripted::new(|_, _| (500 * MS, Reply::ok("true")));
    let pool = pool(&[&node], one_at_a_time());
    let (mut running, mut queued) = (Box::pin(call(&pool)), Box::pin(call(&pool)));
    assert!(timeout(MS, &mut running).await.is_err() && timeout(MS, &mut queued).await.is_err());
    drop(queued);
    assert_eq!(node.counts(), (1, 1));
    drop(running);
    sleep(1000 * MS).await;
    assert_eq!((node.counts(), pool.status()[0].in_flight), ((1, 0), 0));
    assert!(call(&pool).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_is_hedged_and_the_loser_cancelled() {
    let node = Scripted::new(|number, _| (if number == 0 { 15_000 * MS } else { 10 * MS }, Reply::ok("true")));
    let (pool, started) = (pool(&[&node], Caps::default()), Instant::now());
    call(&pool).await.unwrap();
    assert_eq!((node.counts(), started.elapsed()), ((2, 0), 1010 * MS));
}

#[tokio::test(start_paused = true)]
async fn a_liar_is_rested_and_tried_again() {
    let liar = Scripted::new(|number, _| (MS, Reply::ok(if number == 0 { "false" } else { "true" })));
    let pool = pool(&[&liar, &Scripted::new(|_, _| (10 * MS, Reply::ok("true")))], Caps::default());
    assert_eq!((call(&pool).await.unwrap(), call(&pool).await.unwrap(), &*pool.status()[0].state), (1, 1, "rested"));
    sleep(1000 * MS).await;
    assert_eq!(call(&pool).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured() {
    let busy = || Reply { retry_after: Some(7000 * MS), ..Reply::new(429, "") };
    let node = Scripted::new(move |number, _| (MS, if number == 0 { busy() } else { Reply::ok("true") }));
    let (pool, started) = (pool(&[&node], Caps::default()), Instant::now());
    call(&pool).await.unwrap();
    assert_eq!((node.counts().0, started.elapsed().as_secs()), (2, 7));
}

#[tokio::test(start_paused = true)]
async fn concurrency_is_learnt_and_the_rate_is_capped() {
    let slots = |_, running| {
        if running > 64 { (Duration::ZERO, Reply::new(429, "")) } else { (100 * MS, Reply::ok("true")) }
    };
    let learning = pool(&[&Scripted::new(slots)], Caps::default());
    assert!(join_all((0..1500).map(|_| call(&learning))).await.iter().all(Result::is_ok));
    assert!((55..=75).contains(&learning.concurrency()), "{}", learning.concurrency());

    let (capped, started) =
        (pool(&[&Scripted::new(slots)], Caps { rate: 10.try_into().ok(), concurrency: None }), Instant::now());
    assert!(join_all((0..51).map(|_| call(&capped))).await.iter().all(Result::is_ok));
    assert_eq!(started.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_tip_goes_first_and_nobody_is_asked_beyond_its_head() {
    let pool = pool(&[&Scripted::new(|_, _| (100 * MS, Reply::ok("true")))], one_at_a_time());
    let started = Instant::now();
    let tip = async { call_as(&pool, Needs::Head(100), Urgency::Tip).await.map(|_| started.elapsed()) };
    assert_eq!(futures::future::join(join_all((0..9).map(|_| call(&pool))), tip).await.1.unwrap(), 200 * MS);
    assert!(timeout(60_000 * MS, call_as(&pool, Needs::Final(91), Urgency::Backlog)).await.is_err());
}

#[derive(Default)]
struct Seen {
    connections: usize,
    /// In lower case.
    last_request: String,
}

/// Answers `replies` requests on each connection and then closes it.
async fn server(replies: usize, body: &'static str) -> (url::Url, Arc<parking_lot::Mutex<Seen>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let seen = Arc::new(parking_lot::Mutex::new(Seen::default()));
    let shared = seen.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let seen = shared.clone();
            seen.lock().connections += 1;
            tokio::spawn(async move {
                for _ in 0..replies {
                    let mut request = Vec::new();
                    while !request.ends_with(b"{}") {
                        request.push(socket.read_u8().await?);
                    }
                    seen.lock().last_request = String::from_utf8_lossy(&request).to_lowercase();
                    socket
                        .write_all(
                            format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
                        )
                        .await?;
                }
                std::io::Result::Ok(())
            });
        }
    });
    (url, seen)
}

async fn connections_for_three_calls(replies_each: usize, idle_timeout: Duration, pause: Duration) -> usize {
    let (url, seen) = server(replies_each, "true").await;
    let http = http::Http::new(url, Default::default(), None, 100, idle_timeout).unwrap();
    for _ in 0..3 {
        assert_eq!(http.send(&request()).await.unwrap().body, b"true");
        sleep(pause).await;
    }
    seen.lock().connections
}

#[tokio::test]
async fn connections_are_reused_expire_when_idle_and_are_replaced_when_dead() {
    assert_eq!(connections_for_three_calls(9, 60_000 * MS, 20 * MS).await, 1);
    assert_eq!(connections_for_three_calls(9, 20 * MS, 100 * MS).await, 3);
    assert_eq!(connections_for_three_calls(1, 60_000 * MS, 50 * MS).await, 3);
}

#[tokio::test]
async fn credentials_are_sent_and_a_large_reply_is_refused() {
    let (url, seen) = server(9, "0123456789").await;
    let address = format!("http://me:p%40ss@{}/KEYKEY#header=X-Key: hush", url.authority());
    let node =
        nodes(&[address.clone(), address], &EndpointOptions { max_reply_bytes: 9, ..Default::default() }).unwrap();
    assert_eq!(node.len(), 1);
    assert_eq!(node[0].transport.send(&request()).await.err().unwrap().kind, FaultKind::TooLarge);
    let sent = seen.lock().last_request.clone();
    assert!(
        sent.contains("/keykey ") && sent.contains("authorization: basic bwu6cebzcw==") && sent.contains("x-key: hush"),
        "{sent}"
    );
    assert_eq!(node[0].secrets.scrub("p@ss KEYKEY hush"), "*** *** ***");
}

#[tokio::test]
async fn of_a_long_error_only_the_start_is_read() {
    for (word, kept) in [("error", budget::SMALL_REPLY_BYTES), ("block", 5 << 20)] {
        let (url, _) = server(1, word.repeat(1 << 20).leak()).await;
        let http = http::Http::new(url, Default::default(), None, 8 << 20, MS).unwrap();
        assert_eq!(http.send(&request()).await.unwrap().body.len(), kept);
    }
}

#[tokio::test]
async fn a_websocket_takes_large_replies_up_to_the_limit() {
    use futures::{SinkExt, StreamExt};

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut socket = tokio_tungstenite::accept_async(socket).await.unwrap();
                while let Some(Ok(size)) = socket.next().await {
                    let _ = socket.send("x".repeat(size.to_string().parse().unwrap()).into()).await;
                }
            });
        }
    });
    let transport = websocket::WebSocket::new(url, Default::default(), 12 << 20);
    for size in [10, 4 << 20, 11 << 20, 10, 13 << 20, 10] {
        let outcome = transport.send(&Request { body: size.to_string().into(), ..request() }).await;
        let expected = if size > 12 << 20 { Err(FaultKind::TooLarge) } else { Ok(size) };
        assert_eq!(outcome.map(|reply| reply.body.len()).map_err(|fault| fault.kind), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_given_up_only_when_it_is_denied_again_and_again_and_never_for_good() {
    let denying = |denies: fn(usize) -> bool| {
        Scripted::new(move |number, _| (MS, if denies(number) { Reply::new(404, "") } else { Reply::ok("true") }))
    };
    let balancer = pool(&[&denying(|number| [0, 2, 3, 4, 5].contains(&number))], Caps::default());
    assert!(call(&balancer).await.is_ok() && call(&balancer).await.is_ok());

    let upgraded = denying(|number| number < 3);
    let pool = pool(&[&upgraded], Caps::default());
    assert_eq!(call(&pool).await.unwrap_err().message, "endpoint n: no such call");
    let unsent = call(&pool).await.unwrap_err();
    assert_eq!((unsent.kind, &*unsent.message), (FaultKind::Unsupported, "no endpoint offers m"));
    assert_eq!(upgraded.counts().0, 3);
    sleep(2000 * MS).await;
    assert!(call(&pool).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_one_call_holds_up_no_other() {
    let node = Scripted::new(|number, _| (MS, if number == 0 { Reply::new(403, "") } else { Reply::ok("true") }));
    let (pool, started) = (pool(&[&node], Caps::default()), Instant::now());
    assert_eq!(call(&pool).await.unwrap_err().kind, FaultKind::Refused);
    assert!(call(&pool).await.is_ok() && started.elapsed() == 2 * MS);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_an_endpoint_lacks_is_spared_only_if_it_has_a_substitute() {
    for (route, sent) in [(Route::probe(0), 40), (Route::probe(0).with_substitute(), 3)] {
        let node = Scripted::new(|_, _| (MS, Reply::new(404, "")));
        let pool = pool(&[&node], Caps::default());
        for _ in 0..10 {
            let lacks = |_: &Reply| Err::<(), _>(FaultKind::Unsupported.because("no such call"));
            assert!(pool.call(route, request(), lacks).await.is_err());
        }
        assert_eq!(node.counts().0, sent);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_suspends_its_caller_does_so_once() {
    let (recent, suspensions) = (parking_lot::Mutex::new(Vec::new()), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let noted = suspensions.clone();
    let node = Scripted::new(move |_, _| {
        let (now, mut recent, mut suspensions) = (Instant::now(), recent.lock(), noted.lock());
        recent.retain(|at| now - *at < 1000 * MS);
        let is_suspended = suspensions.last().is_some_and(|at| now - *at < 30_000 * MS);
        if is_suspended || recent.len() == 15 {
            suspensions.extend((!is_suspended).then_some(now));
            return (MS, Reply::new(403, ""));
        }
        recent.push(now);
        (MS, Reply::ok("true"))
    });
    let (pool, started) = (pool(&[&node], Caps::default()), Instant::now());
    let check = |reply: &Reply| {
        let (retry_after, suspension) = (Some(30_000 * MS), Some(Suspension { allowed_rate: Some(15) }));
        let fault = Fault { retry_after, suspension, ..FaultKind::Throttled.because("suspended") };
        if reply.status == 200 { Ok(()) } else { Err(fault) }
    };
    let route = Route::new(Needs::Final(1), Urgency::Backlog);
    assert!(join_all((0..825).map(|_| pool.call(route, request(), check))).await.iter().all(Result::is_ok));
    assert_eq!((suspensions.lock().len(), started.elapsed().as_secs()), (1, 30 + 60));
    assert!(pool.is_start_delayed(61_000 * MS) && !pool.is_start_delayed(59_000 * MS));
    sleep(LONGEST_START).await;
    assert!(!pool.is_start_delayed(LONGEST_START * 2));
}
