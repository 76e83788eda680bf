package policyfile

// This file answers the probes of a program that is serving.

import (
	"context"
	"crypto/rand"
	"strconv"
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
	if _, isRedis := store.(*redisstore.Store); isRedis {
		return f.probeRedis(ctx, store)
	}
	_, err = store.Get(ctx, state.Key{Kind: "probe"})
	return err
}

// probeRedis does what a call does. Store.Check asks for more, and would take every
// replica out for a fault that no call meets.
func (f *File) probeRedis(ctx context.Context, store state.Store) error {
	// The key moves on only after a success, so it comes to a cluster's dead node and stays there.
	key := strconv.FormatUint(f.soundProbes.Load(), 10)
	if _, err := store.Per("probe", 1, time.Second).Take(ctx, key); err != nil {
		return err
	}
	if f.current().rules.redisNeeds().Records {
		if _, err := store.Swap(ctx, state.Key{Kind: "probe", Name: rand.Text()}, nil, []byte{1}, time.Second); err != nil {
			return err
		}
	}
	f.soundProbes.Add(1)
	return nil
}
