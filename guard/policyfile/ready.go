package policyfile

// This file answers the probes of a program that is serving.

import (
	"context"
	"time"

	"github.com/mcpguard/mcpguard/guard/pin"
	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/state"
)

func (f operatorView) Broken() error {
	v := f.current()
	if v.err != nil || v.rules.pins == "" || v.rules.shadow {
		return v.err
	}
	_, err := pin.Read(v.rules.pins) // without it no tool exists
	return err
}

func (f operatorView) ProbeState(ctx context.Context) error {
	open := f.store.open
	if f.store.address.path != "" {
		open = f.store.opened // a probe makes no file
	}
	store, err := open()
	if err != nil || store == nil {
		return err
	}
	redis, isRedis := store.(*redisstore.Store)
	switch needs := f.current().rules.redisNeeds(); {
	case !isRedis:
		_, err = store.Get(ctx, state.Key{Kind: "probe"})
	case needs.Records:
		err = redis.Check(ctx, needs)
	default:
		// Without records, calls work on a Redis that may evict, and with no right to read them.
		_, err = redis.Per("probe", 1000, time.Second).Take(ctx, "probe")
	}
	return err
}
