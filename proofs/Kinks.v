(** Any slope encloses a kink or a jump, with an error that four values give. *)

From VerifiedBounds Require Export Runs.

Section Kinks.
Variables s jump slope l h : R.

Definition kink (d : R) : R := if Rlt_dec d 0 then 0 else s * d + jump.
Definition remainder (d : R) : R := kink d - slope * d.

(** The remainder's limit at 0 from the left is 0. *)
Definition extreme (pick : R -> R -> R) : R := pick (pick (remainder l) 0) (pick (remainder 0) (remainder h)).

Lemma line_between a c u v d :
  u <= d <= v -> Rmin (a * u + c) (a * v + c) <= a * d + c <= Rmax (a * u + c) (a * v + c).
Proof. intros. unfold Rmin, Rmax. destruct (Rle_dec _ _), (Rle_dec 0 a); nra. Qed.

Lemma left_half d : l <= d < 0 -> Rmin (remainder l) 0 <= remainder d <= Rmax (remainder l) 0.
Proof.
  intros. unfold remainder, kink. do 2 (destruct (Rlt_dec _ _); [|lra]).
  pose proof (line_between (- slope) 0 l 0 d ltac:(lra)) as line.
  unfold Rmin, Rmax in *. do 2 destruct (Rle_dec _ _); lra.
Qed.

Lemma right_half d :
  0 <= d <= h -> Rmin (remainder 0) (remainder h) <= remainder d <= Rmax (remainder 0) (remainder h).
Proof.
  intros within. assert (line : forall x, 0 <= x -> remainder x = (s - slope) * x + jump).
  { intros. unfold remainder, kink. destruct (Rlt_dec _ _); lra. }
  rewrite !line by lra. apply line_between, within.
Qed.

Theorem any_slope_encloses d : l <= d <= h -> extreme Rmin <= kink d - slope * d <= extreme Rmax.
Proof.
  intros. fold (remainder d). unfold extreme.
  destruct (Rlt_dec d 0); [destruct (left_half d) | destruct (right_half d)]; try lra;
    split; eauto using Rle_trans, Rmin_l, Rmin_r, Rmax_l, Rmax_r.
Qed.

End Kinks.

(** ** The rules for [slopes], as specified *)

Theorem tilted_kink s l h d : 0 <= s <= 1 -> l <= d <= h -> 0 <= Rmax d 0 - s * d <= Rmax ((1 - s) * h) (- s * l).
Proof. intros. unfold Rmax. do 2 destruct (Rle_dec _ _); nra. Qed.

Definition less (a b : R) : R := if Rlt_dec a b then 1 else 0.

Theorem comparison_form s l h a b :
  0 <= s -> l <= a - b <= h -> Rmin 0 (1 + s * l) <= less a b + s * (a - b) <= Rmax 1 (s * h).
Proof. intros. unfold less, Rmin, Rmax. destruct (Rlt_dec _ _); do 2 destruct (Rle_dec _ _); nra. Qed.

(** The condition [c] follows the sign of [d]. Where [d] is 0 it may be either, so any condition has such a [d]. *)
Definition follows (c d : R) : Prop := (c = 1 /\ 0 <= d) \/ (c = 0 /\ d <= 0).

Lemma comparison_follows a b : follows (less a b) (b - a) /\ follows (1 - less a b) (a - b).
Proof. unfold follows, less. destruct (Rlt_dec _ _); lra. Qed.

Theorem bridged_select c d u v g : follows c d ->
  let chosen := c * u + (1 - c) * v in
  let j := u - v - g * d in
  chosen = v + g * Rmax d 0 + c * j /\ chosen = u + g * Rmax (- d) 0 - (1 - c) * j.
Proof. intros [[-> ?] | [-> ?]]; simpl; unfold Rmax; do 2 destruct (Rle_dec _ _); try lra; replace d with 0 by lra; lra. Qed.
