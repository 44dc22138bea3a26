package audit

// stampsHold is false: macOS may stamp a write through mmap only when it
// flushes the page, so every file is hashed.
func stampsHold(string) bool { return false }
