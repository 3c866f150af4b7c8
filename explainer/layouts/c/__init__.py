"""Read C and C++ headers. clang computes every size and offset, so none of its rules are repeated here."""
