//! Installs from a release server on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::checksum::sha256;
use crate::http;

const API_SERVER: &str = "/k8s/v1.34.3/bin/linux/arm64/kube-apiserver";
const API_SERVER_CHECKSUM: &str = "/k8s/v1.34.3/bin/linux/arm64/kube-apiserver.sha256";
const ETCD: &str = "/etcd/v3.6.5/etcd-v3.6.5-linux-arm64.tar.gz";
const ETCD_CHECKSUMS: &str = "/etcd/v3.6.5/SHA256SUMS";

type Files = HashMap<&'static str, Vec<u8>>;

fn published_files() -> Files {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        let path = format!("etcd-v3.6.5-linux-arm64/{name}");
        archive.append_data(&mut header, path, name.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let checksums = format!(
        "{}  etcd-v3.6.5-linux-amd64.tar.gz\n{}  etcd-v3.6.5-linux-arm64.tar.gz\n",
        sha256(b"another platform"),
        sha256(&archive)
    );
    // The SHA-256 of "abc", from FIPS 180.
    let checksum = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n";
    Files::from([
        (API_SERVER, "abc".into()),
        (API_SERVER_CHECKSUM, checksum.into()),
        (ETCD, archive),
        (ETCD_CHECKSUMS, checksums.into()),
    ])
}

fn serve(files: Files) -> Releases {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming() {
            answer(&stream.unwrap(), &files);
        }
    });
    Releases {
        agent: http::loopback().build().new_agent(),
        kubernetes_url: format!("http://{address}/k8s"),
        etcd_url: format!("http://{address}/etcd"),
        architecture: "arm64",
    }
}

fn answer(mut stream: &TcpStream, files: &Files) {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (status, body) = match files.get(request[0].split(' ').nth(1).unwrap()) {
        Some(body) => ("200 OK", body.as_slice()),
        None => ("404 Not Found", [].as_slice()),
    };
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
}

fn install(
    root: &TempDir,
    program: Program,
    conda: Option<Conda>,
    files: Files,
) -> Result<PathBuf> {
    Cache::under(root.path())
        .get_or_install(program, |staging| program.install(conda, || Ok(serve(files)), staging))
}

/// The message of an install that must fail and leave only the lock file.
fn failure(program: Program, files: Files) -> String {
    let root = tempdir().unwrap();
    let error = install(&root, program, None, files).unwrap_err();
    let left = fs::read_dir(root.path().join("kubernetes-1.34.3")).unwrap();
    let left: Vec<_> = left.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["lock"]);
    format!("{error:#}")
}

#[test]
fn verified_downloads_are_installed_and_then_reused() {
    let root = tempdir().unwrap();
    for (program, contents) in [(Program::ApiServer, "abc"), (Program::Etcd, "etcd")] {
        let path = install(&root, program, None, published_files()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        assert_eq!(install(&root, program, None, Files::new()).unwrap(), path);
    }
}

#[test]
fn a_wrong_checksum_leaves_nothing_behind() {
    for (program, file) in [(Program::ApiServer, API_SERVER), (Program::Etcd, ETCD)] {
        let mut files = published_files();
        files.get_mut(file).unwrap().push(0);
        let message = failure(program, files);
        assert!(message.contains(&format!("{file} has the SHA-256")), "{message}");
    }
}

#[test]
fn a_missing_file_is_named() {
    for (program, file) in [
        (Program::ApiServer, API_SERVER),
        (Program::ApiServer, API_SERVER_CHECKSUM),
        (Program::Etcd, ETCD),
        (Program::Etcd, ETCD_CHECKSUMS),
    ] {
        let mut files = published_files();
        files.remove(file);
        let message = failure(program, files);
        assert!(message.ends_with(&format!("{file}: http status: 404")), "{message}");
    }
}

#[test]
fn an_archive_without_a_checksum_is_refused() {
    let mut files = published_files();
    files.insert(ETCD_CHECKSUMS, Vec::new());
    assert!(failure(Program::Etcd, files).contains("does not list"));
}

#[test]
fn the_download_takes_over_when_conda_fails() {
    let root = tempdir().unwrap();
    let conda = Conda(find_on_path("false").unwrap());
    let path = install(&root, Program::ApiServer, Some(conda), published_files()).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "abc");
}

#[test]
fn the_remains_of_an_interrupted_install_are_not_adopted() {
    let root = tempdir().unwrap();
    let staging = root.path().join("kubernetes-1.34.3/staging");
    fs::create_dir_all(&staging).unwrap();
    fs::write(staging.join("etcd"), "et").unwrap();
    fs::set_permissions(staging.join("etcd"), fs::Permissions::from_mode(0o755)).unwrap();

    install(&root, Program::ApiServer, None, published_files()).unwrap();
    let etcd = install(&root, Program::Etcd, None, published_files()).unwrap();
    assert_eq!(fs::read_to_string(etcd).unwrap(), "etcd");
}

#[test]
fn concurrent_callers_install_once() {
    const CALLERS: usize = 8;
    let root = tempdir().unwrap();
    let (together, installs) = (Barrier::new(CALLERS), AtomicUsize::new(0));
    let provide = || {
        together.wait();
        Cache::under(root.path()).get_or_install(Program::Etcd, |staging| {
            installs.fetch_add(1, Ordering::Relaxed);
            Program::Etcd.install(None, || Ok(serve(published_files())), staging)
        })
    };
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| provide().unwrap());
        }
    });
    assert_eq!(installs.into_inner(), 1);
}

#[test]
fn macos_is_told_that_it_has_no_official_release() {
    let error = go_architecture("macos", "aarch64").unwrap_err();
    assert!(error.to_string().contains("no kube-apiserver for macOS"));
}
