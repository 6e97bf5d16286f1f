//! A `redis-server` of the test's own, on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub(crate) struct Server {
    child: Child,
    port: u16,
    folder: TempDir,
    options: Vec<String>,
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn launch(port: u16, folder: &TempDir, options: &[String]) -> Child {
    Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .args(options)
        .current_dir(folder)
        .stdout(Stdio::null())
        .spawn()
        .expect("redis-server is installed")
}

impl Server {
    pub(crate) fn start(options: &[&str]) -> Self {
        let options: Vec<_> = options.iter().map(ToString::to_string).collect();
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let server = Self { child: launch(port, &folder, &options), port, folder, options };
        server.wait_until_ready();
        server
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    pub(crate) fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)
    }

    fn wait_until_ready(&self) {
        let began = Instant::now();
        while let Err(error) = self.query::<u64>(&["DBSIZE"]) {
            assert!(began.elapsed() < Duration::from_secs(20), "the server is not up: {error}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// As a crash would, with no chance to save.
    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        self.child = launch(self.port, &self.folder, &self.options);
        self.wait_until_ready();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
