package reconcile

import (
	"hash/maphash"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A sieve is a set of a fixed size, which may seem to have what was never added. The nil sieve is empty.
type sieve []byte

const sieveBits = 1 << 15

var sieveSeed = maphash.MakeSeed()

func sieveBit(ref workload.Ref) (index uint64, mask byte) {
	bit := maphash.Comparable(sieveSeed, ref) % sieveBits
	return bit / 8, 1 << (bit % 8)
}

func (s *sieve) add(refs ...workload.Ref) {
	if *s == nil {
		*s = make(sieve, sieveBits/8)
	}
	for _, ref := range refs {
		i, mask := sieveBit(ref)
		(*s)[i] |= mask
	}
}

func (s *sieve) mayHave(ref workload.Ref) bool {
	if *s == nil {
		return false
	}
	i, mask := sieveBit(ref)
	return (*s)[i]&mask != 0
}
