(** Planes: what a fact [X * Y + Z] says linearly, at each corner of the ranges of [X] and [Y]. *)

From VerifiedBounds Require Export Runs.

Definition tangent (X Y Z x y : R) : R := y * X + x * Y - x * y + Z.

Lemma tangent_gap X Y Z x y : tangent X Y Z x y = X * Y + Z - (X - x) * (Y - y).
Proof. unfold tangent. ring. Qed.

(** Corners 1 and 2. *)
Theorem mixed_corner X Y Z x y :
  0 <= X * Y + Z -> (X <= x /\ y <= Y) \/ (x <= X /\ Y <= y) -> 0 <= tangent X Y Z x y.
Proof. rewrite tangent_gap. intros fact [[]|[]]; nra. Qed.

(** Corners 0 and 3. *)
Theorem matched_corner X Y Z x y :
  X * Y + Z = 0 -> (x <= X /\ y <= Y) \/ (X <= x /\ Y <= y) -> 0 <= - tangent X Y Z x y.
Proof. rewrite tangent_gap. intros fact [[]|[]]; nra. Qed.

(** A fact at one step of one run, and a corner of its ranges. *)
Record corner := {
  X : R; Y : R; Z : R;
  low_x : R; high_x : R; low_y : R; high_y : R;
  equation : bool; x_is_high : bool; y_is_high : bool
}.

Definition holds (c : corner) : Prop :=
  low_x c <= X c <= high_x c /\ low_y c <= Y c <= high_y c /\
  if equation c then X c * Y c + Z c = 0 else 0 <= X c * Y c + Z c.

Definition plane (c : corner) : R :=
  let t := tangent (X c) (Y c) (Z c)
    (if x_is_high c then high_x c else low_x c) (if y_is_high c then high_y c else low_y c) in
  if xorb (x_is_high c) (y_is_high c) then t else if equation c then - t else 0.

Theorem plane_sound c : holds c -> 0 <= plane c.
Proof.
  unfold holds, plane. intros (in_x & in_y & fact).
  destruct (x_is_high c), (y_is_high c), (equation c); simpl;
    solve [lra | apply mixed_corner; lra | apply matched_corner; lra].
Qed.

Theorem take_off_planes n weight planes value bound :
  (forall i, (i < n)%nat -> 0 <= weight i /\ 0 <= planes i) ->
  bound <= value - sum n (fun i => weight i * planes i) -> bound <= value.
Proof.
  intros signs. assert (sum n (fun _ => 0) <= sum n (fun i => weight i * planes i)) as taken.
  { apply sum_le. intros i listed. apply Rmult_le_pos; apply signs, listed. }
  rewrite sum_zero in taken by reflexivity. lra.
Qed.

(** Any weights will do, since one that is not positive counts as 0. *)
Theorem limit_sound n weight corners value bound :
  (forall i, (i < n)%nat -> holds (corners i)) ->
  bound <= value - sum n (fun i => Rmax (weight i) 0 * plane (corners i)) -> bound <= value.
Proof.
  intros facts. apply (take_off_planes n (fun i => Rmax (weight i) 0) (fun i => plane (corners i))).
  intros i listed. split; [apply Rmax_r | apply plane_sound, facts, listed].
Qed.
