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
