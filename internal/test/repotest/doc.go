// Package repotest holds the tests of the module as a whole: what it links,
// what its manual shows, and how another module depends on it.
package repotest
