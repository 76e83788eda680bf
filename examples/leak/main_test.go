package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

func TestTheLeakIsStopped(t *testing.T) {
	if err := run(t.Context(), protect); err != nil {
		t.Fatal(err)
	}
}

func TestGuardsThatLeakOrGetInTheWayAreReported(t *testing.T) {
	for want, g := range map[string]guard.Guard{
		"leaked the private file": guard.ValidateInput(nil),
		"met 2 questions":         guard.ForTools([]string{"add_comment", "send_mail"}, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)),
	} {
		err := run(t.Context(), func(ctx context.Context, h *hub) error {
			_, err := guard.Protect(ctx, h.server, g)
			return err
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
