// Package inboxops is what package guard and the inbox tell each other beyond confirm.Queue.
package inboxops

import (
	"context"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
)

// A Queue is the inbox's confirm.Queue.
type Queue interface {
	// Book returns where the approvals that are remembered on its page are kept.
	Book() remembered.Book
	// Excuse takes a call out, since the remembered approval with that id covers it. It reports
	// false if the call is denied under any preview, or has an approval of its own under key.
	Excuse(ctx context.Context, key string, request confirm.Request, id string) (bool, error)
	// Ended records what became of the call that used up the approval with that id.
	Ended(ctx context.Context, caller, id string, how Ending, code string)
}

// An Ending is what became of an approved call.
type Ending string

// The endings. They are stored.
const (
	Ran     Ending = "ran"
	Failed  Ending = "failed"
	Refused Ending = "refused"
)

// A Question is what a confirm.Request does not say.
type Question struct {
	// Call is the same for each repeat of the call, whatever its preview.
	Call string
	// Offer is nil unless the approval may be remembered.
	Offer *remembered.Offer
}

type questionKey struct{}

// WithQuestion is for the context of the queue's methods.
func WithQuestion(ctx context.Context, q Question) context.Context {
	return context.WithValue(ctx, questionKey{}, q)
}

// QuestionOf returns the zero Question if there is none.
func QuestionOf(ctx context.Context) Question {
	q, _ := ctx.Value(questionKey{}).(Question)
	return q
}
