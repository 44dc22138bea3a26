// Package e2e holds the tests, the soak and the benchmark that drive the built
// binary with real git, SQLite and Codex. Only the model is scripted.
package e2e
