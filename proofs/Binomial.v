(** The chance of at most [m] misses in [n] independent steps that each hit with probability [a]. *)

From VerifiedBounds Require Export Runs.

Fixpoint tail (a : R) (n m : nat) : R :=
  match n with
  | O => 1
  | S n => a * tail a n m + (1 - a) * match m with O => 0 | S m => tail a n m end
  end.

Lemma tail_without_misses a n : tail a n 0 = a ^ n.
Proof. induction n; simpl; [|rewrite IHn]; ring. Qed.

Lemma tail_range a n : 0 <= a <= 1 -> forall m, 0 <= tail a n m <= 1.
Proof.
  intros range. induction n as [|n IH]; intros m; simpl; [lra|].
  pose proof (IH m). destruct m as [|m]; [|pose proof (IH m)]; nra.
Qed.

Lemma tail_grows a n : 0 <= a <= 1 -> forall m, tail a n m <= tail a n (S m).
Proof.
  intros range. induction n as [|n IH]; intros m; simpl; [lra|].
  pose proof (IH m). destruct m as [|m]; [pose proof (tail_range a n range O) | pose proof (IH m)]; nra.
Qed.

(** Pascal's triangle. Unlike the library's [C], it is zero beyond the end of a row. *)
Fixpoint choose (n i : nat) : R :=
  match i, n with
  | O, _ => 1
  | S _, O => 0
  | S j, S n => choose n j + choose n i
  end.

Lemma choose_beyond n : forall i, (n < i)%nat -> choose n i = 0.
Proof. induction n; intros [|i] ?; simpl; try lia; rewrite ?IHn by lia; lra. Qed.

Definition mass (a : R) (n i : nat) : R := choose n i * (1 - a) ^ i * a ^ (n - i).

Lemma mass_none a n : mass a n 0 = a ^ n.
Proof. unfold mass. destruct n; simpl; ring. Qed.

Lemma mass_step a n i : mass a (S n) (S i) = a * mass a n (S i) + (1 - a) * mass a n i.
Proof.
  unfold mass. cbn [choose Nat.sub]. destruct (le_lt_dec n i).
  - rewrite (choose_beyond n (S i)) by lia. simpl; ring.
  - replace (n - i)%nat with (S (n - S i)) by lia. simpl; ring.
Qed.

Theorem tail_is_binomial a n : forall m,
  tail a n m = sum (S m) (fun i => choose n i * (1 - a) ^ i * a ^ (n - i)).
Proof.
  change (forall m, tail a n m = sum (S m) (mass a n)).
  induction n as [|n IH]; intros m; rewrite sum_shift, mass_none.
  - rewrite sum_zero by (intros; unfold mass; simpl; ring). simpl; ring.
  - rewrite (sum_ext _ _ _ (fun i _ => mass_step a n i)), sum_plus, !sum_scale.
    cbn [tail]. rewrite IH, sum_shift, mass_none.
    destruct m; [|rewrite IH]; simpl; ring.
Qed.
