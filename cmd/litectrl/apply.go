package main

import (
	"context"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller/history"
	"litectrl/internal/text"

	"github.com/spf13/cobra"
)

func (a *app) applyCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "apply RUN", Short: "Put a READY patch into your working tree",
		Long: `Puts a READY patch into your working tree, all or nothing, after checking its
digest. If HEAD has moved, the patch is merged three-way from its base. It never
stages or commits, and refuses if uncommitted changes would be overwritten.`,
		Example: "  litectrl apply retry-uploads && git diff\n  litectrl apply retry-uploads --3way",
	}
	keepConflicts := command.Flags().Bool("3way", false, "apply in spite of conflicts with HEAD: leave conflict markers, and exit 1")
	return a.withHistory(command, func(ctx context.Context, stored *history.History, name string) error {
		applied, err := stored.Apply(ctx, name, *keepConflicts)
		if err != nil {
			return err
		}
		a.stdout.Printf("Applied run %s to %s: %s changed. Nothing is staged or committed.\n", applied.RunID, render.Line(applied.Dir), text.Count(len(applied.Paths), "path"))
		if applied.OtherBase != "" {
			a.stderr.Printf("The patch was verified on %.12s, which is not your HEAD: run your checks again.\n", applied.OtherBase)
		}
		return nil
	})
}
