package native

import (
	"database/sql/driver"
	"errors"
	"testing"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func TestAChangedDriverIsRefused(t *testing.T) {
	type renamed struct {
		driver.Conn
		handle uintptr
	}
	type retyped struct {
		driver.Conn
		db *int
	}
	type reused struct {
		driver.Conn
		db uintptr
	}
	tls := libc.NewTLS()
	defer tls.Close()
	noDatabase := permanent(tls, sqlite3.Tsqlite3{})
	for _, c := range []driver.Conn{&renamed{handle: 1}, &retyped{db: new(int)}, &reused{}, &reused{db: 8}, &reused{db: 1 << 30}, &reused{db: noDatabase}} {
		if _, err := Of(c); !errors.Is(err, ErrDriverChanged) {
			t.Errorf("%#v: %v", c, err)
		}
	}

	current, err := new(sqlite.Driver).Open("file::memory:?vfs=" + VFS())
	if err != nil {
		t.Fatal(err)
	}
	defer current.Close()
	c, err := Of(current)
	if err != nil || !BoundsMemory {
		t.Fatal(err, BoundsMemory)
	}
	c.Close()
}
