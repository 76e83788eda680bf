package policyfile

import (
	"context"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// An ownedStore is the state as a file's guards see it. Approvals in it belong to one
// policy and server. Rates, budgets and marks are shared by all that name the state.
type ownedStore struct {
	state.Store
	policy approver.Policy
}

// ForInbox gives [inbox.New] the plain store, since an inbox binds its calls to the policy by itself.
func (s *ownedStore) ForInbox() inbox.Store { return s.Store }

// Policy implements [approver.Owned].
func (s *ownedStore) Policy() approver.Policy { return s.policy }

func (s *ownedStore) Put(ctx context.Context, caller, key string, value []byte, ttl time.Duration) error {
	return s.Store.Put(ctx, caller, s.policy.OwnerOf(ctx).Key(key), value, ttl)
}

func (s *ownedStore) Take(ctx context.Context, caller, key string) ([]byte, bool, error) {
	return s.Store.Take(ctx, caller, s.policy.OwnerOf(ctx).Key(key))
}

func (s *ownedStore) Remember(ctx context.Context, kind, caller string, members []string, ttl time.Duration) error {
	if kind == approver.DestinationsKind {
		members = s.owned(ctx, members)
	}
	return s.Store.Remember(ctx, kind, caller, members, ttl)
}

// Recall also knows the destinations that were approved with no owner, until they expire.
func (s *ownedStore) Recall(ctx context.Context, kind, caller string, members []string) ([]bool, error) {
	if kind != approver.DestinationsKind {
		return s.Store.Recall(ctx, kind, caller, members)
	}
	both, err := s.Store.Recall(ctx, kind, caller, slices.Concat(s.owned(ctx, members), members))
	if err != nil {
		return nil, err
	}
	known := make([]bool, len(members))
	for i := range known {
		known[i] = both[i] || both[len(members)+i]
	}
	return known, nil
}

func (s *ownedStore) owned(ctx context.Context, members []string) []string {
	owner, keys := s.policy.OwnerOf(ctx), make([]string, len(members))
	for i, member := range members {
		keys[i] = owner.Key(member)
	}
	return keys
}
