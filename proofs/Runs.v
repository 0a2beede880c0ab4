(** Systems, their runs, and what it means to bound a return. *)

From Coq Require Export Reals Lra Lia List Psatz.
Export ListNotations.
Open Scope R_scope.

(** [sum n f] is [f 0 + ... + f (n - 1)]. *)
Fixpoint sum (n : nat) (f : nat -> R) : R :=
  match n with O => 0 | S m => sum m f + f m end.

Lemma sum_le n f g : (forall i, (i < n)%nat -> f i <= g i) -> sum n f <= sum n g.
Proof. induction n; simpl; intros H; [lra|]. apply Rplus_le_compat; auto. Qed.

Lemma sum_ext n f g : (forall i, (i < n)%nat -> f i = g i) -> sum n f = sum n g.
Proof. intros H; apply Rle_antisym; apply sum_le; intros; rewrite H by auto; lra. Qed.

Lemma sum_plus n f g : sum n (fun i => f i + g i) = sum n f + sum n g.
Proof. induction n; simpl; lra. Qed.

Lemma sum_scale n c f : sum n (fun i => c * f i) = c * sum n f.
Proof. induction n; simpl; [|rewrite IHn]; ring. Qed.

Lemma sum_zero n f : (forall i, (i < n)%nat -> f i = 0) -> sum n f = 0.
Proof. induction n; simpl; intros H; [|rewrite IHn, H by auto]; lra. Qed.

Lemma sum_shift n f : sum (S n) f = f O + sum n (fun i => f (S i)).
Proof. induction n; simpl in *; lra. Qed.

Record system (X : Type) := {
  (** [moves k x r terminal y]: at step [k], state [x] may earn [r] and then end, or move to [y]. *)
  moves : nat -> X -> R -> bool -> X -> Prop;
  horizon : nat;
  discount : R;
  discount_range : 0 < discount <= 1
}.
Arguments moves {X}.
Arguments horizon {X}.
Arguments discount {X}.
Arguments discount_range {X}.

Fixpoint total (g : R) (rewards : list R) : R :=
  match rewards with [] => 0 | r :: later => r + g * total g later end.

Theorem total_is_discounted_sum g rewards :
  total g rewards = sum (length rewards) (fun k => g ^ k * nth k rewards 0).
Proof.
  induction rewards as [|r later IH]; [reflexivity|].
  cbn [length]. rewrite sum_shift. simpl. rewrite IH, <- sum_scale.
  f_equal; [ring|]. apply sum_ext; intros; ring.
Qed.

Section Runs.
Context {X : Type} (s : system X).

(** A step is the last if it is terminal or pays the last of the [horizon] rewards. *)
Definition is_last (k : nat) (terminal : bool) : Prop := terminal = true \/ S k = horizon s.

(** [run k x rewards]: a run that is at [x] before step [k] may earn these rewards and then be over. *)
Inductive run : nat -> X -> list R -> Prop :=
| run_ends k x r t y : moves s k x r t y -> is_last k t -> run k x [r]
| run_continues k x r y later :
    moves s k x r false y -> (S k < horizon s)%nat -> run (S k) y later -> run k x (r :: later).

(** Before step [k], [f] is a lower bound on the remaining return from every state of [region]. *)
Definition bounds (k : nat) (region : X -> Prop) (f : X -> R) : Prop :=
  forall x rewards, region x -> run k x rewards -> f x <= total (discount s) rewards.

(** No run has more than [horizon] rewards. *)
Theorem run_length k x rewards :
  run k x rewards -> (k < horizon s)%nat -> (k + length rewards <= horizon s)%nat.
Proof. induction 1; simpl; lia. Qed.

Theorem larger_bound k region f g :
  bounds k region f -> bounds k region g -> bounds k region (fun x => Rmax (f x) (g x)).
Proof. intros F G x rewards inside r. apply Rmax_lub; auto. Qed.

(** The induction behind every backup. [claims k x v] reads "the table says: at least [v] from [x]". *)
Theorem backups_sound (claims : nat -> X -> R -> Prop) :
  (forall k x v r t y, claims k x v -> moves s k x r t y -> is_last k t -> v <= r) ->
  (forall k x v r y, claims k x v -> moves s k x r false y -> (S k < horizon s)%nat ->
     exists w, claims (S k) y w /\ v <= r + discount s * w) ->
  forall k x rewards, run k x rewards -> forall v, claims k x v -> v <= total (discount s) rewards.
Proof.
  intros ends continues.
  induction 1 as [k x r t y move last | k x r y later move more _ IH]; intros v claim; simpl.
  - specialize (ends _ _ _ _ _ _ claim move last). lra.
  - destruct (continues _ _ _ _ _ claim move more) as (w & next & backup).
    specialize (IH w next). pose proof (discount_range s). nra.
Qed.

End Runs.

(** Upper bounds are lower bounds on the system with negated rewards. *)
Definition negated {X} (s : system X) : system X :=
  Build_system X (fun k x r => moves s k x (- r)) (horizon s) (discount s) (discount_range s).

Theorem upper_bound_by_negation {X} (s : system X) k region f :
  bounds (negated s) k region f ->
  forall x rewards, region x -> run s k x rewards -> total (discount s) rewards <= - f x.
Proof.
  intros bound x rewards inside r.
  assert (mirrored : run (negated s) k x (map Ropp rewards)).
  { clear bound inside. induction r; [eapply run_ends | eapply run_continues];
      simpl; rewrite ?Ropp_involutive; eauto. }
  assert (opposite : forall g l, total g (map Ropp l) = - total g l).
  { induction l as [|? ? IH]; simpl; [|rewrite IH]; ring. }
  specialize (bound _ _ inside mirrored). rewrite opposite in bound. simpl in bound. lra.
Qed.

(** The discount may be folded into the rewards, as a weight for each step. *)
Definition weighted {X} (s : system X) : system X :=
  Build_system X (fun k x paid t y => exists r, moves s k x r t y /\ paid = discount s ^ k * r)
    (horizon s) 1 (conj Rlt_0_1 (Rle_refl 1)).

Theorem discount_by_weights {X} (s : system X) region f : bounds (weighted s) 0 region f -> bounds s 0 region f.
Proof.
  assert (same : forall k x rewards, run s k x rewards ->
    exists paid, run (weighted s) k x paid /\ total 1 paid = discount s ^ k * total (discount s) rewards).
  { induction 1 as [k x r t y | k x r y later ? ? _ (paid & ? & equal)].
    - exists [discount s ^ k * r]. split; [eapply run_ends; simpl; eauto | simpl; ring].
    - exists (discount s ^ k * r :: paid). split; [eapply run_continues; simpl; eauto|].
      simpl. rewrite equal. simpl; ring. }
  intros bound x rewards inside r. destruct (same _ _ _ r) as (paid & weighed & equal).
  specialize (bound _ _ inside weighed). simpl in *. lra.
Qed.
