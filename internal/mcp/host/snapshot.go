package host

import "reflect"

// A Snapshot tells whether a server's answer has been edited, so that a host can
// send the original in its place. Comparing pointers is not enough: a wrapper, a
// result guard or an observer may edit in place.
//
// It is a deep copy that shares strings. They cannot be edited, and hold most of
// an answer's bytes.
type Snapshot struct{ copied any }

// SnapshotOf takes a value that was decoded from JSON, before any guard has it.
// Such a value has no cycles, and sends nothing from its unexported fields.
func SnapshotOf(value any) Snapshot {
	unshare(reflect.ValueOf(&value).Elem())
	return Snapshot{value}
}

// Matches reports whether value says what the snapshot's value said.
func (s Snapshot) Matches(value any) bool { return reflect.DeepEqual(s.copied, value) }

// unshare replaces everything that v refers to with a copy.
func unshare(v reflect.Value) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(copyOf(v.Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			unshare(v.Field(i))
		}
	case reflect.Slice:
		items := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(items, v)
		v.Set(items)
		unshareItems(v)
	case reflect.Array:
		unshareItems(v)
	case reflect.Map:
		members := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, member := range v.Seq2() {
			members.SetMapIndex(key, copyOf(member))
		}
		v.Set(members)
	}
}

func unshareItems(v reflect.Value) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return // bytes refer to nothing, and there may be millions
	}
	for i := range v.Len() {
		unshare(v.Index(i))
	}
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	unshare(copied)
	return copied
}
