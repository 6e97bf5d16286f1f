use std::fs;

use clap::Parser;
use fanlane::Resource;
use fanlane::testing::{SimProfile, SimProvider};
use fanlane_examples::simulated_model;
use tempfile::TempDir;

use crate::view::{Tree, printable};
use crate::{Options, folder::Folder, simulated, team};

/// A folder `top`, beside a file that is not in it.
fn files() -> (TempDir, Folder) {
    let outer = tempfile::tempdir().unwrap();
    let top = outer.path().join("top");
    fs::create_dir_all(top.join("src")).unwrap();
    let wide = "\u{feff}An Apricot".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (name, bytes) in [
        ("../outside.txt", "private".as_bytes()),
        (".env", b"private"),
        (".gitignore", b"*.log"),
        ("run.log", b"private"),
        ("image.bin", b"\0banana"),
        ("wide.txt", &wide),
        ("src/fruit.rs", b"// fruit\r\nlet banana = 1;\r\n"),
        ("long.txt", "line\n".repeat(250).as_bytes()),
    ] {
        fs::write(top.join(name), bytes).unwrap();
    }
    #[cfg(unix)]
    for (target, link) in [("../outside.txt", "link.txt"), ("..", "up")] {
        std::os::unix::fs::symlink(target, top.join(link)).unwrap();
    }
    (outer, Folder::open(&top).unwrap())
}

#[test]
fn the_tools_list_search_and_read() {
    let (_outer, folder) = files();
    assert_eq!(folder.list(".").unwrap(), "image.bin\nlong.txt\nsrc/\nwide.txt");
    assert_eq!(folder.list("./src/").unwrap(), "src/fruit.rs");
    assert_eq!(folder.search("BANANA").unwrap(), "src/fruit.rs:2: let banana = 1;");
    assert_eq!(folder.read("wide.txt", 0).unwrap(), "1: An Apricot");
    assert!(folder.search("line").unwrap().ends_with("longer text.]"));
    assert!(folder.read("long.txt", 101).unwrap().contains("200: line\n[It has 250 lines."));
    assert!(folder.read("long.txt", 251).is_err() && folder.read("image.bin", 1).is_err());
}

#[test]
fn nothing_hidden_or_outside_can_be_reached() {
    let (outer, folder) = files();
    let absolute = outer.path().join("outside.txt").display().to_string();
    for path in ["../outside.txt", "src/../../outside.txt", &absolute, "link.txt", "up/outside.txt"]
    {
        assert!(folder.read(path, 1).is_err(), "{path}");
    }
    assert!(folder.read(".env", 1).is_err() && folder.read("run.log", 1).is_err());
    assert!(folder.list("..").is_err() && folder.list("up").is_err());

    #[cfg(unix)]
    {
        let replaced = outer.path().join("top/long.txt");
        fs::remove_file(&replaced).unwrap();
        std::os::unix::fs::symlink("../outside.txt", replaced).unwrap();
        assert!(folder.read("long.txt", 1).is_err());
    }
    assert!(folder.search("private").unwrap().starts_with("No line has that."));
}

#[test]
fn text_cannot_command_a_terminal() {
    let shown = printable("a\x1b[2Jb\rc\u{9b}d\u{202e}é\r\n\tf");
    assert_eq!(shown, "a\\u{1b}[2Jb\\rc\\u{9b}d\\u{202e}é\n\tf");
}

#[test]
fn the_simulated_team_answers_and_its_tree_is_drawn() {
    let ((_outer, folder), tree) = (files(), Tree::default());
    let options = Options::parse_from(["research", "top", "banana, apricot?"]);
    // The tools use real threads, which virtual time does not wait for. So the model takes no time.
    let profile = SimProfile::new().latency(std::time::Duration::ZERO, 0.0);
    let model =
        simulated_model(SimProvider::new(fanlane_smol::SmolClock, 1, profile), simulated::reply);
    let lead = team::lead(&model, &Resource::new("provider", 1), &folder, &options);
    let runner = fanlane_smol::runner().observe(tree.observer());
    let run = runner.run(lead.text_task(&runner, "lead", &options.question));
    let settled = futures_lite::future::block_on(run);

    let expected = "apricot: wide.txt:1: An Apricot\nbanana: src/fruit.rs:2: let banana = 1;";
    assert_eq!(settled.result().unwrap().value, expected);
    let drawn = tree.to_string();
    let rows = Vec::from_iter(
        drawn.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace().rev())),
    );
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row[2], row[0]))),
        [("2", "done"), ("4", "done"), ("4", "done")]
    );
    let tokens: u64 = rows.iter().map(|row| row[1].parse::<u64>().unwrap()).sum();
    assert_eq!(tokens, settled.usage().total_tokens());
}
