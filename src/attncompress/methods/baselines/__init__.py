"""The methods that the paper compares with. They exist to be measured, and break invariants that `auto` keeps."""
