"""What a function is given while it is traced: numbers and arrays whose operations add nodes."""
