version: "2"
run:
  build-tags: [tools]
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nolintlint, revive, sqlclosecheck, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # What is written is closed and checked explicitly; these only give a handle back.
      exclude-functions:
        - (*os.File).Close
        - (io.Closer).Close
        - (*database/sql.Rows).Close
        - (*database/sql.DB).Close
        - (*os.Root).Close
        - (*litectrl/state.Store).Close
        - golang.org/x/sys/unix.Close
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
