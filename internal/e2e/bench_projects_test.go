package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/proc"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

// goRace is an edit to litectrl's own source. The user has built it in their checkout.
var goRace = race{
	name: "Go project, `go vet` and `go build`", rounds: 9, target: 0.6,
	prepare: func(r *rig) {
		r.shIn(project, "git ls-files -z | tar -c --null -T - | tar -x -C "+proc.Quote(r.repo))
		r.commit(nil)
		modules, err := exec.Command("go", "env", "GOMODCACHE").Output()
		require.NoError(r, err)
		r.setenv("GOCACHE="+goCache(), "GOMODCACHE="+strings.TrimSpace(string(modules)))
		r.task.WritePaths, r.task.Verify = []taskspec.Pattern{"controller/**"}, [][]string{{"go", "vet", "./..."}, {"go", "build", "./..."}}
		r.sh("go telemetry off; go vet ./... && go build ./...")
	},
	round: func(r *rig) {
		const line = "const keepTimeout = 10 * time.Minute"
		r.model.calls(scripted.Edit("controller/capture.go", line, fmt.Sprint(line, " + ", time.Now().UnixMilli())))
	},
}

// npmRace is an edit to a generated project of 200 modules and 20 test files. The user has installed it in their checkout.
var npmRace = race{
	name: "npm project, `npm ci` and its tests", rounds: 9,
	prepare: func(r *rig) {
		project := files{
			".gitignore":    "node_modules\n",
			"tsconfig.json": `{"compilerOptions": {"strict": true, "noEmit": true, "module": "esnext", "moduleResolution": "bundler", "target": "es2022", "skipLibCheck": true}}`,
			"package.json":  `{"type": "module", "scripts": {"test": "tsc && vitest run"}, "devDependencies": {"typescript": "5.9.2", "vitest": "3.2.4", "vite": "6.3.5"}}`,
			".npmrc":        "audit=false\nfund=false\nupdate-notifier=false\nprefer-offline=true\n",
		}
		for i := range 200 {
			project[fmt.Sprintf("src/m%d.ts", i)] = fmt.Sprintf("export const times = (n: number): number => n * %d\n", i)
			if i%10 == 0 {
				project[fmt.Sprintf("src/m%d.test.ts", i)] = fmt.Sprintf("import { expect, test } from 'vitest'\nimport { times } from './m%d'\ntest('times', () => expect(times(2)).toBe(%d))\n", i, 2*i)
			}
		}
		r.write(r.repo, project)
		// The packages come from wherever the tester's own npm gets them.
		registry, err := exec.Command("npm", "config", "get", "registry").Output()
		require.NoError(r, err)
		r.setenv("npm_config_registry="+strings.TrimSpace(string(registry)), "NODE_EXTRA_CA_CERTS="+os.Getenv("NODE_EXTRA_CA_CERTS"))
		r.task.BaseSHA = r.sh("npm install >/dev/null; git add -A; git commit -qm project; git rev-parse HEAD")
		r.task.Setup, r.task.Verify = [][]string{{"npm", "ci"}}, [][]string{{"npm", "test"}}
		r.model.calls(scripted.Edit("src/m10.ts", "export const times = (n: number): number => n * 10", "export const times = (n: number): number => 10 * n"))
	},
	round: func(*rig) {},
}
