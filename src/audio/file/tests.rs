use crate::Audio;
#[test]
#[ignore]
fn dump() {
    let dir = std::env::var("DUMP").unwrap();
    for path in dir.lines() {
        let t = std::time::Instant::now();
        let audio = if std::env::var("PIPE").is_ok() {
            Audio::reader(path, std::fs::File::open(path).unwrap())
        } else {
            Audio::file(path)
        };
        let r = audio.open().and_then(|mut s| {
            let mut all = Vec::new();
            while let Some(c) = s.next_chunk()? {
                all.extend(c.iter().flat_map(|x| x.to_le_bytes()));
            }
            let e = t.elapsed();
            std::fs::write(format!("/tmp/af/out/{}.f32", path.rsplit('/').next().unwrap()), &all).unwrap();
            Ok(format!("{} {:.2?} {:.0?} {:?}", all.len() / 4, s.duration_hint(), e, s.take_warnings()))
        });
        println!("@{path}\t{}", r.unwrap_or_else(|e| format!("ERR {e}")));
    }
}
