package policyserve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// StartInbox serves the page on the file's inbox.listen until stop is called. While
// another process has it for the same calls, this one waits to take over.
func StartInbox(ctx context.Context, file *policyfile.File) (stop func(), _ error) {
	listener, err := policyops.Of(file).ListenForInbox(ctx)
	if err != nil && !errors.Is(err, policyops.ErrInboxServed) {
		return nil, fmt.Errorf("inbox.listen: %w", err)
	}
	// Calls that are under way may still wait for a decision after ctx has ended.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	serving.Go(func() {
		if listener == nil {
			slog.Info("another process serves the inbox at http://" + file.InboxAddress() + ", and this one takes over when that ends")
			listener = awaitPort(ctx, file)
		}
		if listener != nil {
			defer servePage("the inbox is", listener, file.InboxHandler()).Close()
			<-ctx.Done()
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}

// awaitPort returns nil if ctx ends first.
func awaitPort(ctx context.Context, file *policyfile.File) net.Listener {
	wasServed := true
	for retry := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-retry:
		}
		listener, err := policyops.Of(file).ListenForInbox(ctx)
		if err == nil {
			return listener
		}
		isServed := errors.Is(err, policyops.ErrInboxServed)
		if wasServed && !isServed && ctx.Err() == nil {
			slog.Warn("no page shows this policy's inbox until its port is free", "error", err)
		}
		wasServed = isServed
	}
}
