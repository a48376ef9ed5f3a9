//! PyTorch's files, which are known only to be refused by name.

/// The pickled magic number that starts a file from before PyTorch 1.6.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Whether the first bytes of a file are those that `torch.save`, `torch.jit.save` or `torch.export.save` writes.
pub fn is_torch_file(head: &[u8]) -> bool {
    match head {
        [0x80, _, rest @ ..] => rest.windows(LEGACY_MAGIC.len()).take(10).any(|bytes| bytes == LEGACY_MAGIC),
        [b'P', b'K', 3, 4, ..] => first_member(head).is_some_and(|name| {
            let is_theirs = name.ends_with("/data.pkl") || name.contains("/data/") || name.contains("/code/");
            is_theirs && !name.ends_with(".npy") && !name.ends_with('/')
        }),
        _ => false,
    }
}

fn first_member(zip: &[u8]) -> Option<&str> {
    let length = u16::from_le_bytes(*zip.get(26..)?.first_chunk()?);
    std::str::from_utf8(zip.get(30..30 + usize::from(length))?).ok()
}
