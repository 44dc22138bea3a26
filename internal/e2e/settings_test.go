package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

// lastSettings returns the effort and the service tier of the last request, and those that the result gives.
func (r *rig) lastSettings(o outcome) (sent, reported [2]string) {
	var request struct {
		Reasoning struct{ Effort string }
		Tier      string `json:"service_tier"`
	}
	var result struct {
		Effort string
		Tier   string `json:"service_tier"`
	}
	seen := r.model.seen()
	require.NoError(r, json.Unmarshal(seen[len(seen)-1].Body, &request))
	require.NoError(r, json.Unmarshal([]byte(o.stdout), &result))
	return [2]string{request.Reasoning.Effort, request.Tier}, [2]string{result.Effort, result.Tier}
}

func TestTaskDecidesTheServiceTier(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider(`service_tier = "fast"`)
		sent, reported := r.lastSettings(r.run().ready())
		require.Equal(r, [2]string{"low", ""}, sent)
		require.Equal(r, [2]string{"low", "default"}, reported)

		r.useBuiltInProvider("features.fast_mode = false")
		r.task.Model.ServiceTier = "fast"
		sent, reported = r.lastSettings(r.run().ready())
		require.Equal(r, [2]string{"low", "priority"}, sent)
		require.Equal(r, [2]string{"low", "fast"}, reported)

		r.task.Model.ServiceTier = "flex"
		if r.version == oldest {
			require.Contains(r, r.run().stopped(fault.ModelUnavailable, 3).costNothing().Message, `service tier "flex"`)
			require.Equal(r, 2, r.model.turns())
			return
		}
		sent, reported = r.lastSettings(r.run().ready())
		require.Equal(r, [2]string{"low", "flex"}, sent)
		require.Equal(r, [2]string{"low", "flex"}, reported)
	})
}

func TestInheritedEffortIsCheckedAndReported(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider(`model_reasoning_effort = "minimal"`)
		require.Contains(r, r.run().stopped(fault.ModelUnavailable, 3).Message, `no effort "minimal", which Codex's settings ask for`)
		require.Empty(r, r.model.seen())

		r.useBuiltInProvider(`model_reasoning_effort = "high"`)
		sent, reported := r.lastSettings(r.run().ready())
		require.Equal(r, [2]string{"high", ""}, sent)
		require.Equal(r, [2]string{"high", "default"}, reported)
	})
}

func TestEventsNameTheUsersOwnInstructions(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.run().ready()
		require.NotContains(r, r.litectrl("events", "task").stdout, "own instructions")

		r.task.TaskID = "instructed"
		r.write(r.codexHome, files{"AGENTS.md": "Write in French.\n", "base.md": "Be brief.\n"})
		r.useBuiltInProvider(`developer_instructions = "Use tabs."`, `model_instructions_file = "base.md"`)
		r.run().ready()
		require.Contains(r, r.litectrl("events", "instructed").stdout,
			"own instructions: "+r.codexHome+"/AGENTS.md, "+r.codexHome+"/base.md, developer_instructions in Codex's settings")
		for _, instruction := range []string{"Write in French.", "Be brief.", "Use tabs."} {
			require.Contains(r, string(r.model.seen()[2].Body), instruction)
		}
	})
}

// Codex adds a skill's text to any prompt that has its name after a dollar sign, as a shell variable does.
func TestNoSkillReachesTheModel(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		skill := func(name string) string {
			return "---\nname: " + name + "\ndescription: Ships it.\n---\nPRIVATE-STEPS\n"
		}
		r.write(r.codexHome, files{"skills/deploy/SKILL.md": skill("deploy"), "skills/linked/SKILL.md": skill("linked")})
		r.commit(files{".agents/skills/release/SKILL.md": skill("release")})
		r.task.Goal = "Quote $deploy and $release in the script. See [$linked](" + r.codexHome + "/skills/linked/SKILL.md)."
		for _, r.noMounts = range []bool{false, true} {
			r.task.TaskID += "-again"
			r.run().ready()
		}
		for _, request := range r.model.seen() {
			require.Zero(r, strings.Count(string(request.Body), "PRIVATE-STEPS"))
		}
	})
}

func TestAnEditKeepsTheFilesLineEnds(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"src/a.txt": "one\r\nbroken\r\nthree\r\n"})
		r.model.edits()
		require.Equal(r, "one\r\nfixed\r\nthree\r\n", r.read(r.patched(r.run().ready())+"/src/a.txt"))
	})
}
