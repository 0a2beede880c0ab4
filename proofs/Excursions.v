(** Excursions: a budget in the state, which each miss of the likely set spends. *)

From VerifiedBounds Require Export Runs.

Record outcome (X : Type) := { miss : bool; reward : R; terminal : bool; next : X }.
Arguments miss {X}.
Arguments reward {X}.
Arguments terminal {X}.
Arguments next {X}.

Definition cost {X} (o : outcome X) : nat := if miss o then 1 else 0.
Fixpoint misses {X} (path : list (outcome X)) : nat :=
  match path with [] => 0 | o :: later => cost o + misses later end.

Section Excursions.
(** [s] holds the sure knowledge, and [likely] the steps that stay within the likely sets too. *)
Context {X : Type} (s : system X) (likely : nat -> X -> R -> bool -> X -> Prop).

Definition possible (k : nat) (x : X) (o : outcome X) : Prop :=
  (if miss o then moves s else likely) k x (reward o) (terminal o) (next o).

(** A run, with each step marked as a miss or not. *)
Inductive marked_run : nat -> X -> list (outcome X) -> Prop :=
| marked_ends k x o : possible k x o -> is_last s k (terminal o) -> marked_run k x [o]
| marked_continues k x o later :
    possible k x o -> terminal o = false -> (S k < horizon s)%nat -> marked_run (S k) (next o) later ->
    marked_run k x (o :: later).

Definition earned (path : list (outcome X)) : R := total (discount s) (map reward path).

Definition budgeted : system (X * nat) := {|
  moves k from r t to :=
    likely k (fst from) r t (fst to) /\ snd to = snd from \/
    moves s k (fst from) r t (fst to) /\ S (snd to) = snd from;
  horizon := horizon s;
  discount := discount s;
  discount_range := discount_range s
|}.

Lemma budgeted_move k x o m : possible k x o -> (cost o <= m)%nat ->
  moves budgeted k (x, m) (reward o) (terminal o) (next o, (m - cost o)%nat).
Proof. unfold possible, cost; simpl. destruct (miss o); [right|left]; split; auto; lia. Qed.

Theorem budget_covers_paths k x path :
  marked_run k x path -> forall m, (misses path <= m)%nat -> run budgeted k (x, m) (map reward path).
Proof.
  induction 1 as [k x o step last | k x o later step goes_on more _ IH]; simpl; intros m few;
    apply (budgeted_move _ _ _ m) in step; try lia.
  - eapply run_ends; eauto.
  - rewrite goes_on in step. eapply run_continues; eauto. apply IH. lia.
Qed.

(** Any bound on the budgeted system, however found, holds on every path with at most [m] misses. *)
Theorem excursion_bound region f x m path :
  bounds budgeted 0 region f -> region (x, m) -> marked_run 0 x path -> (misses path <= m)%nat ->
  f (x, m) <= earned path.
Proof. intros bound starts marked few. apply bound; auto using budget_covers_paths. Qed.

(** The recursion written out: [V k x m] is at most the backup over likely steps with the same budget,
    and over sure steps with one less. *)
Theorem excursion_recursion (covered : nat -> X -> nat -> Prop) (V : nat -> X -> nat -> R) :
  let backup k x m r t y m' :=
    (is_last s k t -> V k x m <= r) /\
    (t = false -> (S k < horizon s)%nat -> covered (S k) y m' /\ V k x m <= r + discount s * V (S k) y m') in
  (forall k x m r t y, covered k x m -> likely k x r t y -> backup k x m r t y m) ->
  (forall k x m r t y, covered k x (S m) -> moves s k x r t y -> backup k x (S m) r t y m) ->
  forall x m path, covered O x m -> marked_run 0 x path -> (misses path <= m)%nat -> V O x m <= earned path.
Proof.
  intros backup stays leaves.
  assert (either : forall k x m r t y m',
    covered k x m -> moves budgeted k (x, m) r t (y, m') -> backup k x m r t y m').
  { simpl. intros k x m r t y m' ? [[? ->] | [? <-]]; auto. }
  intros x m path starts marked few.
  apply (backups_sound budgeted (fun k z v => covered k (fst z) (snd z) /\ v = V k (fst z) (snd z)))
    with O (x, m); auto using budget_covers_paths; clear x m starts marked few.
  - intros k [x m] v r t [y m'] [within ->] move. apply (either _ _ _ _ _ _ _ within move).
  - intros k [x m] v r [y m'] [within ->] move more.
    destruct (proj2 (either _ _ _ _ _ _ _ within move) eq_refl more). eauto.
Qed.

End Excursions.
