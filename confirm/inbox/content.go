package inbox

// This file keeps a call's arguments and its preview. Each is compressed and has a kind of
// its own, so that the largest call fits in a caller's room, and a list reads neither.

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

// The records of these kinds are gzipped JSON, in the version of the entry that has their id.
const (
	argumentsKind = "inbox-arguments"
	previewKind   = "inbox-preview"

	// contentLifetime starts anew with each decision, and outlasts the call's history.
	contentLifetime = historyLifetime + decisionLifetime
)

var contentKinds = []string{argumentsKind, previewKind}

type storedPreview struct {
	Reason  string   `json:"reason,omitempty"`
	Summary string   `json:"summary"`
	Details []detail `json:"details,omitempty"`
}

type detail struct {
	Label   string       `json:"label"`
	Kind    confirm.Kind `json:"kind,omitempty"`
	Value   string       `json:"value,omitempty"`
	Items   []string     `json:"items,omitempty"`
	Columns []string     `json:"columns,omitempty"`
	Rows    [][]cell     `json:"rows,omitempty"`
}

type cell struct {
	Value   string `json:"value"`
	Changes bool   `json:"changes,omitempty"`
	New     string `json:"new,omitempty"`
}

func detailOf(d confirm.Detail) detail {
	columns, rows := d.Cells()
	stored := detail{Label: d.Label, Kind: d.Kind(), Items: d.Items(), Columns: columns}
	if d.Kind() == confirm.KindValue || d.Kind() == confirm.KindText {
		stored.Value = d.Value
	}
	for _, row := range rows {
		stored.Rows = append(stored.Rows, converted(row, func(c confirm.Cell) cell { return cell(c) }))
	}
	return stored
}

func detailsOf(stored []detail) []confirm.Detail {
	return converted(stored, func(d detail) confirm.Detail {
		switch d.Kind {
		case confirm.KindText:
			return confirm.Text(d.Label, d.Value)
		case confirm.KindList:
			return confirm.List(d.Label, d.Items...)
		case confirm.KindTable:
			return confirm.Table(d.Label, d.Columns, converted(d.Rows, func(row []cell) []confirm.Cell {
				return converted(row, func(c cell) confirm.Cell { return confirm.Cell(c) })
			}))
		}
		return confirm.Detail{Label: d.Label, Value: d.Value}
	})
}

func converted[From, To any](items []From, convert func(From) To) (list []To) {
	for _, item := range items {
		list = append(list, convert(item))
	}
	return list
}

// contentOf returns the JSON for each of contentKinds.
func contentOf(request confirm.Request) [2][]byte {
	p := request.Preview
	preview, _ := rawjson.Marshal(storedPreview{p.Reason, p.Summary, converted(p.Details, detailOf)}) // it is all text
	return [2][]byte{request.Arguments, preview}
}

func (b *Inbox) saveContent(ctx context.Context, e *entry, content [2][]byte) error {
	for i, kind := range contentKinds {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(content[i]) // a buffer takes all
		_ = w.Close()
		if packed.Len() > maxContentBytes {
			return errTooLarge
		}
		if err := b.update(ctx, e.record(kind), contentLifetime, func([]byte) ([]byte, error) { return packed.Bytes(), nil }); err != nil {
			return err
		}
	}
	return nil
}

func (b *Inbox) dropContent(ctx context.Context, e *entry) {
	for _, kind := range contentKinds {
		_ = state.Delete(ctx, b.store, e.record(kind)) // or else it expires
	}
}

var errContentGone = errors.New("the call's arguments are no longer kept")

// renewContent starts the lifetime of a call's content anew.
func (b *Inbox) renewContent(ctx context.Context, e *entry) error {
	if e.Arguments != nil {
		return nil
	}
	for _, kind := range contentKinds {
		err := state.Update(ctx, b.store, e.record(kind), contentLifetime, func(old []byte) ([]byte, error) {
			if old == nil {
				return nil, errContentGone
			}
			return old, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// request reads the call whole, with get. It fails with errContentGone if it has had to make room.
func (e *entry) request(get func(state.Key) ([]byte, error)) (confirm.Request, error) {
	request := confirm.Request{Caller: e.Caller, Tool: e.Tool, Arguments: e.Arguments}
	p := storedPreview{Summary: e.Summary, Details: e.Details}
	var err error
	if e.Arguments == nil {
		err = unpack(get, e.record(argumentsKind), &request.Arguments)
		if err == nil {
			err = unpack(get, e.record(previewKind), &p)
		}
	}
	request.Preview = confirm.Preview{Reason: p.Reason, Summary: p.Summary, Details: detailsOf(p.Details)}
	return request, err
}

func unpack[T any](get func(state.Key) ([]byte, error), key state.Key, into *T) error {
	packed, err := get(key)
	if err != nil {
		return err
	}
	if packed == nil {
		return errContentGone
	}
	var data []byte
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		data, err = io.ReadAll(r)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("inbox: reading the stored call %s: %w", key.Name, err)
	}
	return nil
}

// update is state.Update for what is kept by a call's id. If the store is full, the records
// of calls that are over give way: first the caller's own, and then anyone's.
func (b *Inbox) update(ctx context.Context, key state.Key, ttl time.Duration, change func(old []byte) ([]byte, error)) error {
	var size int
	write := func() error {
		return state.Update(ctx, b.store, key, ttl, func(old []byte) ([]byte, error) {
			next, err := change(old)
			size = len(next)
			return next, err
		})
	}
	err := write()
	for _, list := range []func() ([]state.Record, error){
		func() ([]state.Record, error) { return b.store.List(ctx, key.Kind, key.Caller) },
		func() ([]state.Record, error) { return b.store.ListAll(ctx, key.Kind) },
	} {
		if !errors.Is(err, state.ErrFull) {
			break
		}
		err = b.makeRoom(ctx, key, size, list)
		if err == nil {
			err = write()
		}
	}
	return err
}

// makeRoom drops the oldest of the listed records that no call needs, until size bytes are
// free and some more, so that the next few writes need no list.
func (b *Inbox) makeRoom(ctx context.Context, keep state.Key, size int, list func() ([]state.Record, error)) error {
	const spare = 64 << 10
	records, err := list()
	if err != nil {
		return err
	}
	isOver, err := b.callsThatAreOver(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(records, func(a, b state.Record) int { return a.Expires.Compare(b.Expires) })
	for _, record := range records {
		if size+spare <= 0 {
			break
		}
		if record.Key == keep || !isOver(record) {
			continue
		}
		if _, err := b.store.Swap(ctx, record.Key, record.Value, nil, 0); err != nil {
			return err
		}
		size -= len(record.Value)
	}
	return nil
}

// callsThatAreOver returns a test for the records of calls that neither wait nor may still run.
func (b *Inbox) callsThatAreOver(ctx context.Context) (func(state.Record) bool, error) {
	history, err := b.entries(ctx, historyKind)
	if err != nil {
		return nil, err
	}
	open, err := b.entries(ctx, openKind)
	if err != nil {
		return nil, err
	}
	over := map[string]bool{}
	for _, e := range history {
		over[e.ID] = true
	}
	for _, e := range open {
		over[e.ID] = e.Verdict == confirm.Denied
	}
	return func(record state.Record) bool {
		if isOver, known := over[record.Name]; known {
			return isOver
		}
		// A call's content is written a moment before its entry.
		return time.Until(record.Expires) < contentLifetime-time.Minute
	}, nil
}
