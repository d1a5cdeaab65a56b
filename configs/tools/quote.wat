;; Cuts an excerpt from a pinned page.
;; The input is two decimal numbers with a space between: the excerpt's first byte, and the byte after its last.
;; Offsets past the page's end stop there, so that a quote from nowhere is a mismatch and not a failure.
(module
  (memory (export "memory") 1)
  (global $free (mut i32) (i32.const 0))
  (global $cursor (mut i32) (i32.const 0))

  (func (export "alloc") (param $size i32) (result i32)
    (drop (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1))))
    (global.get $free)
    (global.set $free (i32.add (global.get $free) (local.get $size))))

  ;; Reads digits from the cursor up to $end, and the byte after them. The result is at most $most.
  (func $number (param $end i32) (param $most i32) (result i32)
    (local $value i32) (local $digit i32)
    (block $done
      (loop $next
        (br_if $done (i32.ge_u (global.get $cursor) (local.get $end)))
        (local.set $digit (i32.sub (i32.load8_u (global.get $cursor)) (i32.const 48)))
        (global.set $cursor (i32.add (global.get $cursor) (i32.const 1)))
        (br_if $done (i32.gt_u (local.get $digit) (i32.const 9)))
        (local.set $value (i32.add (i32.mul (local.get $value) (i32.const 10)) (local.get $digit)))
        (if (i32.gt_u (local.get $value) (local.get $most)) (then (local.set $value (local.get $most))))
        (br $next)))
    (local.get $value))

  (func (export "run")
    (param $input i32) (param $input_size i32) (param $page i32) (param $page_size i32) (result i64)
    (local $input_end i32) (local $first i32) (local $last i32)
    (global.set $cursor (local.get $input))
    (local.set $input_end (i32.add (local.get $input) (local.get $input_size)))
    (local.set $first (call $number (local.get $input_end) (local.get $page_size)))
    (local.set $last (call $number (local.get $input_end) (local.get $page_size)))
    (if (i32.lt_u (local.get $last) (local.get $first)) (then (local.set $last (local.get $first))))
    (i64.or
      (i64.shl (i64.extend_i32_u (i32.add (local.get $page) (local.get $first))) (i64.const 32))
      (i64.extend_i32_u (i32.sub (local.get $last) (local.get $first))))))
