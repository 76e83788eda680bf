package dbserver

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/config"
)

func withWriter(ctx context.Context, cfg *config.Config, f func(*sqlwrite.Writer) error) error {
	db, reader, err := cfg.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	writer, err := cfg.OpenWriter(ctx, reader)
	if err != nil {
		return err
	}
	defer writer.Close()
	return f(writer)
}

func initWrites(ctx context.Context, path string, printOnly bool) error {
	cfg, err := loadConfig(path)
	if err != nil {
		return err
	}
	if printOnly {
		statements, err := cfg.JournalSQL()
		if err == nil {
			fmt.Println(strings.Join(statements, ";\n") + ";")
		}
		return err
	}
	return withWriter(ctx, cfg, func(writer *sqlwrite.Writer) error {
		if err := writer.CreateJournal(ctx); err != nil {
			return fmt.Errorf("%w; if the writing account may not create tables, have the database's owner run what init-writes --print prints", err)
		}
		fmt.Println("The journal, mcpguard_undo, is ready. Give the reading account no grant on it.")
		return nil
	})
}

// reviewWrites returns no warnings for a configuration without writes.
func reviewWrites(ctx context.Context, cfg *config.Config, reader *readonly.Reader) ([]string, error) {
	writer, err := cfg.OpenWriter(ctx, reader)
	if errors.Is(err, config.ErrNoWrites) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer writer.Close()
	return writer.Review(ctx)
}
