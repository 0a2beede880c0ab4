(** Theorem 1 with one constant per cell, with coverage, discount and termination. *)

From VerifiedBounds Require Export Runs.

Section Cells.
Context {X Cell : Type} (s : system X).

(** Cells may have any shape, and may overlap. A cell worth minus infinity is one with no members. *)
Variable member : nat -> Cell -> X -> Prop.
Variables reward_floor value : nat -> Cell -> R.
(** [meets k i j]: the projection of cell [i] of step [k] meets cell [j] of the next step. *)
Variable meets : nat -> Cell -> Cell -> Prop.
Variable may_end : nat -> Cell -> Prop.

Hypothesis rewards_enclosed : forall k i x r t y,
  member k i x -> moves s k x r t y -> reward_floor k i <= r.
Hypothesis endings_noticed : forall k i x r t y,
  member k i x -> moves s k x r t y -> is_last s k t -> may_end k i.
Hypothesis successors_covered : forall k i x r y,
  member k i x -> moves s k x r false y -> (S k < horizon s)%nat ->
  exists j, meets k i j /\ member (S k) j y.

(** Inequalities, so that rounding down is allowed. *)
Hypothesis backup_of_ending : forall k i, may_end k i -> value k i <= reward_floor k i.
Hypothesis backup_of_move : forall k i j,
  meets k i j -> value k i <= reward_floor k i + discount s * value (S k) j.

Lemma cell_bounds k i : bounds s k (member k i) (fun _ => value k i).
Proof.
  intros x rewards inside r.
  apply (backups_sound s (fun k x v => exists i, member k i x /\ v = value k i)) with k x; eauto;
    clear k i x rewards inside r.
  - intros k x v r t y (i & inside & ->) move last. apply Rle_trans with (reward_floor k i); eauto.
  - intros k x v r y (i & inside & ->) move more.
    destruct (successors_covered _ _ _ _ _ inside move more) as (j & met & next).
    exists (value (S k) j). split; [eauto|].
    pose proof (backup_of_move _ _ _ met). pose proof (rewards_enclosed _ _ _ _ _ _ inside move). lra.
Qed.

Theorem return_bound (start : X -> Prop) (lower : R) :
  (forall x, start x -> exists i, member 0 i x /\ lower <= value 0 i) ->
  bounds s 0 start (fun _ => lower).
Proof.
  intros covered x rewards starts r. destruct (covered x starts) as (i & inside & least).
  pose proof (cell_bounds _ _ _ _ inside r). simpl in *. lra.
Qed.

End Cells.
