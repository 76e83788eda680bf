package memory

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

const (
	shortText   = 4 << 10 // decoded, it takes about smallBytes at worst
	worstGrowth = 100     // from text to decoded values

	copiesBySDK     = 2 // of a body, while its call runs
	copiesByDecoder = 4 // its buffer grows by doubling

	maxResultBytes = 16 << 20
)

// ForBody estimates what a request with this body takes while it runs.
func ForBody(body []byte) int64 {
	return forValues(body) + copiesBySDK*int64(len(body))
}

// forValues estimates what text takes once it is decoded, without its strings.
// It assumes the worst of one that cannot be measured.
func forValues(text []byte) int64 {
	size, err := strictjson.Measure(text, strictjson.Options{MaxDepth: math.MaxInt})
	if err != nil {
		return worstGrowth * int64(len(text))
	}
	return size.Memory()
}

// DecodeArguments is strictjson.Object, once the round's share covers the result.
// Decoded, small objects take up to 80 times their text.
func DecodeArguments(ctx context.Context, raw []byte, opts strictjson.Options) (arguments map[string]any, rewritten bool, err error) {
	if len(raw) <= shortText {
		return strictjson.Object(raw, opts)
	}
	size, err := strictjson.Measure(raw, opts)
	if err != nil {
		return nil, false, err
	}
	r, ok := ctx.Value(roundKey{}).(*round)
	if !ok {
		r = &round{}
		defer replace(&r.own, nil)
	}
	whileDecoding := size.Memory() + copiesByDecoder*int64(len(raw))
	if r.admitted || whileDecoding <= smallBytes {
		return strictjson.Object(raw, opts)
	}

	replace(&r.own, nil) // a round that parses again must not wait for itself
	share, err := process.Reserve(ctx, r.caller, whileDecoding, Patience)
	if err != nil {
		return nil, false, err
	}
	replace(&r.own, share)
	defer share.ShrinkTo(size.Memory())
	return strictjson.Object(raw, opts)
}

// BorrowForResult is [Borrow] for decoding the JSON texts of one result. A tool
// chooses its result's shape, so there is a limit.
func BorrowForResult(ctx context.Context, texts ...[]byte) (done func(), err error) {
	var values int64
	for _, text := range texts {
		values += forValues(text)
	}
	if values > maxResultBytes {
		return nil, errors.New("the result holds too many objects and values to read")
	}
	return Borrow(ctx, values)
}

// DecodeResult returns structured content as a client reads it, with numbers as
// json.Number. Its memory is borrowed until done is called.
func DecodeResult(ctx context.Context, content any) (value any, done func(), err error) {
	text, err := json.Marshal(content)
	if err != nil {
		return nil, nil, err
	}
	done, err = BorrowForResult(ctx, text)
	if err != nil {
		return nil, nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		done()
		return nil, nil, err
	}
	return value, done, nil
}
