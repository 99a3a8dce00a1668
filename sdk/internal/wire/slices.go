package wire

// Map applies f to each of in.
func Map[A, B any](in []A, f func(A) B) []B {
	if len(in) == 0 {
		return nil
	}
	out := make([]B, len(in))
	for i, a := range in {
		out[i] = f(a)
	}
	return out
}

// Convert turns one enumeration into another with the same numbers.
func Convert[B, A ~uint8 | ~int32](in []A) []B {
	return Map(in, func(a A) B { return B(a) })
}
