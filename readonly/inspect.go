package readonly

import (
	"context"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
)

func init() {
	policyview.Inspect = func(ctx context.Context, reader any) (*policyview.Inspection, error) {
		return reader.(*Reader).inspect(ctx)
	}
}

func (r *Reader) inspect(ctx context.Context) (*policyview.Inspection, error) {
	s, err := r.load(ctx)
	if err != nil {
		return nil, engine.WithCause(err)
	}
	if s.err != nil {
		return nil, fmt.Errorf("invalid policy: %w", s.err)
	}
	in := &policyview.Inspection{Warnings: slices.Clone(s.warnings)}
	for _, rel := range s.roles[""].relations {
		if rel.binding == nil {
			continue
		}
		in.Tables++
		for _, mask := range rel.masks {
			if mask == engine.Hide {
				in.Hidden++
			} else if mask != engine.Clear {
				in.Masked++
			}
		}
	}
	return in, nil
}
