package sqlitestore

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/guard/state"
)

// Get implements [state.Records].
func (s *Store) Get(ctx context.Context, key state.Key) ([]byte, error) {
	found, err := s.records(ctx, `kind = ? AND caller = ? AND name = ?`, key.Kind, key.Caller, key.Name)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].Value, nil
}

// List implements [state.Records].
func (s *Store) List(ctx context.Context, kind, caller string) ([]state.Record, error) {
	return s.records(ctx, `kind = ? AND caller = ?`, kind, caller)
}

// ListAll implements [state.Records].
func (s *Store) ListAll(ctx context.Context, kind string) ([]state.Record, error) {
	return s.records(ctx, `kind = ?`, kind)
}

func (s *Store) records(ctx context.Context, condition string, args ...any) ([]state.Record, error) {
	scan := func(rows *sql.Rows, r *state.Record) error {
		var expires int64
		err := rows.Scan(&r.Kind, &r.Caller, &r.Name, &r.Value, &expires)
		r.Expires = time.UnixMicro(expires)
		return err
	}
	return query(ctx, s, scan, `SELECT kind, caller, name, value, expires FROM records WHERE `+condition+` AND expires > ? ORDER BY caller, name`,
		append(args, time.Now().UnixMicro())...)
}

// Swap implements [state.Records].
func (s *Store) Swap(ctx context.Context, key state.Key, old, next []byte, ttl time.Duration) (bool, error) {
	errDiffers := errors.New("the record has another value")
	err := s.write(ctx, survivesPowerCut, func(tx *sql.Tx, now time.Time) error {
		if _, err := tx.Exec(`DELETE FROM records WHERE expires <= ?`, now.UnixMicro()); err != nil {
			return err
		}
		var current []byte
		err := tx.QueryRow(`DELETE FROM records WHERE kind = ? AND caller = ? AND name = ? RETURNING value`, key.Kind, key.Caller, key.Name).Scan(&current)
		switch {
		case err != nil && !errors.Is(err, sql.ErrNoRows):
			return err
		case !bytes.Equal(current, old):
			return errDiffers // which rolls the deletion back
		case len(next) == 0:
			return nil
		}
		return insertRecord(tx, state.Record{Key: key, Value: next, Expires: now.Add(ttl)})
	})
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

func insertRecord(tx *sql.Tx, r state.Record) error {
	var ofCaller, ofKind int
	err := tx.QueryRow(`SELECT
		(SELECT coalesce(sum(size), 0) FROM records WHERE kind = ?1 AND caller = ?2),
		(SELECT coalesce(sum(size), 0) FROM kinds WHERE kind = ?1)`, r.Kind, r.Caller).Scan(&ofCaller, &ofKind)
	if err != nil {
		return err
	}
	size := stores.Size(r.Caller, r.Name, r.Value)
	if !stores.HasRoom(ofCaller, ofKind, size) {
		return state.ErrFull
	}
	_, err = tx.Exec(`INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)`, r.Kind, r.Caller, r.Name, size, r.Expires.UnixMicro(), r.Value)
	return err
}
