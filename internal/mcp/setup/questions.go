package setup

import "context"

// Questions says how a call's guards may ask about it, whoever listed them.
type Questions struct {
	// MayAsk is set if the call can take a round for a question and one for the answer.
	MayAsk bool
	// ByRepeating is set if the model may repeat the call until it is approved.
	ByRepeating bool
}

type questionsKey struct{}

// WithQuestions notes that one more guard may ask.
func WithQuestions(ctx context.Context, byRepeating bool) context.Context {
	return context.WithValue(ctx, questionsKey{}, Questions{true, byRepeating || QuestionsOf(ctx).ByRepeating})
}

// QuestionsOf is known from the first admitting guard of a round on.
func QuestionsOf(ctx context.Context) Questions {
	questions, _ := ctx.Value(questionsKey{}).(Questions)
	return questions
}
