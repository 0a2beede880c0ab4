(** Bounds that hold however long a run lasts. *)

From Coq Require Import Classical.
From VerifiedBounds Require Export Runs.

(** ** A set that every run comes back to *)

Section Recurrence.
Context {X : Type}.

(** [step x r terminal y] is as [moves], but the same at every step. *)
Variables (step : X -> R -> bool -> X -> Prop) (home : X -> Prop) (N : nat) (floor : R).

(** The first [n] steps of a run, which may go on for ever. Only the last of them may be terminal. *)
Definition path (n : nat) (x : nat -> X) (r : nat -> R) : Prop :=
  forall k, (k < n)%nat -> exists t, step (x k) (r k) t (x (S k)) /\ (t = true -> S k = n).

Definition back_within (k : nat) (x : nat -> X) : Prop := exists j, (1 <= j <= k)%nat /\ home (x j).

(** A run from [home] that has not ended after [N] steps has been back. *)
Hypothesis comes_back : forall n x r, path n x r -> home (x O) -> (N < n)%nat -> back_within N x.
Hypothesis on_the_way : forall n x r k,
  path n x r -> home (x O) -> (k < n)%nat -> (k < N)%nat -> ~ back_within k x -> floor <= r k.

Lemma later_path n x r j : path n x r -> path (n - j) (fun k => x (j + k)%nat) (fun k => r (j + k)%nat).
Proof.
  intros steps k ?. destruct (steps (j + k)%nat) as (t & move & last); [lia|].
  exists t. rewrite Nat.add_succ_r. split; [exact move|]. intros ends. specialize (last ends). lia.
Qed.

Theorem recurrent_floor n x r j k : path n x r -> home (x j) -> (j <= k < n)%nat -> floor <= r k.
Proof.
  intros steps. remember (k - j)%nat as gap eqn:apart. revert j apart.
  induction gap as [gap IH] using lt_wf_ind. intros j apart there within.
  pose proof (later_path n x r j steps) as later. rewrite <- (Nat.add_0_r j) in there.
  destruct (classic (back_within gap (fun i => x (j + i)%nat))) as [(i & ? & again) | away].
  - apply (IH (gap - i)%nat) with (j := (j + i)%nat); auto; lia.
  - replace k with (j + gap)%nat by lia. apply (on_the_way _ _ _ gap later there); [lia | | exact away].
    apply Nat.nle_gt. intros ?. destruct (comes_back _ _ _ later there) as (i & ? & again); [lia|].
    apply away. exists i. split; [lia | exact again].
Qed.

End Recurrence.

(** ** The tail of a discounted return *)

Section Tail.
Variables (g b floor : R) (K : nat) (r : nat -> R).
Let partial (n : nat) : R := sum n (fun k => g ^ k * r k).

Hypothesis discounted : 0 < g < 1.
Hypothesis head : b <= partial K.

Theorem discounted_tail n : (K <= n)%nat -> (forall k, (K <= k < n)%nat -> floor <= r k) ->
  b + floor * (g ^ K - g ^ n) / (1 - g) <= partial n.
Proof.
  induction 1 as [|n ? IH]; intros later; [unfold Rdiv; lra|].
  specialize (IH ltac:(intros; apply later; lia)). specialize (later n ltac:(lia)).
  replace (floor * (g ^ K - g ^ S n) / (1 - g)) with (floor * (g ^ K - g ^ n) / (1 - g) + g ^ n * floor)
    by (simpl; field; lra).
  pose proof (pow_lt g n (proj1 discounted)). change (partial (S n)) with (partial n + g ^ n * r n). nra.
Qed.

(** A run that may end cannot count on a positive floor. *)
Theorem tail_of_any_length n : (K <= n)%nat -> (forall k, (K <= k < n)%nat -> floor <= r k) ->
  b + Rmin floor 0 * g ^ K / (1 - g) <= partial n.
Proof.
  intros longer later. eapply Rle_trans; [|exact (discounted_tail n longer later)].
  apply Rplus_le_compat_l, Rmult_le_compat_r; [left; apply Rinv_0_lt_compat; lra|].
  assert (0 < g ^ n <= g ^ K).
  { split; [apply pow_lt; lra|]. clear later. induction longer as [|n]; simpl; [lra|].
    pose proof (pow_lt g n (proj1 discounted)). nra. }
  unfold Rmin. destruct (Rle_dec _ _); nra.
Qed.

End Tail.
